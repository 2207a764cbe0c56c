"""`playfield resume` and `playfield.resume`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playfield.agents import agent_class
from playfield.commands.display import say_finished
from playfield.commands.launch import launch
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike
from playfield.errors import UsageError
from playfield.rundir import checkpoints, trust
from playfield.rundir.folder import RunFolder, read_toml
from playfield.settings import given
from playfield.training.loop import RULES, Result
from playfield.training.recorded import check_same_env, recorded_env
from playfield.training.settings import RunSettings, as_layer, resolve


def resume(
    run: str | Path,
    *,
    steps: float | None = None,
    env: EnvLike | None = None,
    env_settings: EnvSettings | Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Result:
    """Continues a run from its last checkpoint, up to its budget or to a new one of `steps`.

    `env` and `env_settings` are as for `evaluate`, but may not change what the env does.
    """
    started, folder = time.monotonic(), RunFolder.existing(run)
    layer = as_layer(read_toml(folder.config))
    finished = Result.of_finished(folder)
    budget = steps is not None and RunSettings(steps=steps).steps  # type: ignore[arg-type]
    rule = RULES.get(finished.ending) if finished else None
    if budget and (rule or budget != layer.get(("", "steps"))):
        taken = max(checkpoints.steps(folder), default=0)
        if budget <= taken:
            raise UsageError(f"{run} has taken {taken:,} steps. --steps is the new total.")
        layer["", "steps"] = budget
        layer.pop(("", rule or ""), None)  # it would end the run again at once
    elif finished:
        return say_finished(finished, quiet)

    source, settings = recorded_env(run, env, given("env_settings", env_settings))
    name = str(layer.pop(("agent", "name"), ""))
    layer = {place: value for place, value in layer.items() if place[0] != "env"}
    layer |= as_layer({"env": settings.model_dump()})
    config = resolve(agent_class(name, trust.may_import(name)), source, layer)
    check_same_env(folder, config)
    return launch(folder, source, config, quiet, started, from_record=True)
