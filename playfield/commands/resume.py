"""`playfield resume` and `playfield.resume`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playfield.agents import agent_class
from playfield.commands.display import say_finished
from playfield.commands.launch import Launch
from playfield.commands.seeds import carry_out
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike
from playfield.errors import UsageError
from playfield.rundir import checkpoints, trust
from playfield.rundir.folder import RunFolder, read_toml
from playfield.settings import given
from playfield.training.host_settings import HostSettings
from playfield.training.hosts import check_same, connect
from playfield.training.loop import RULES, Callback, Result
from playfield.training.recorded import check_same_env, recorded_env
from playfield.training.settings import RunSettings, as_layer, resolve


def resume(
    run: str | Path,
    *,
    steps: float | None = None,
    env: EnvLike | None = None,
    env_settings: EnvSettings | Mapping[str, Any] | None = None,
    devices: int | None = None,
    hosts: HostSettings | Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
) -> Result:
    """Continues a run from its last checkpoint, up to its budget or to a new one of `steps`.

    `env` and `env_settings` are as for `evaluate`, but may not change what the env does.
    """
    started, folder = time.monotonic(), RunFolder.existing(run)
    connect(HostSettings(**given("hosts", hosts)))
    layer = as_layer(read_toml(folder.config))
    finished = Result.of_finished(folder)
    budget = steps is not None and RunSettings(steps=steps).steps  # type: ignore[arg-type]
    check_same({"--steps": budget, "whether the run has finished": bool(finished)})
    runs = [folder, *map(RunFolder, folder.path.glob("seed_*"))]
    rules = {RULES.get(result.ending) for result in map(Result.of_finished, runs) if result} - {
        None
    }
    if budget and (rules or budget != layer.get(("", "steps"))):
        taken = max((step for each in runs for step in checkpoints.steps(each)), default=0)
        if budget <= taken:
            raise UsageError(f"{run} has taken {taken:,} steps. --steps is the new total.")
        layer["", "steps"] = budget
        for rule in rules:  # it would end the run again at once
            layer.pop(("", str(rule)), None)
    elif finished:
        return say_finished(finished, quiet)

    source, settings = recorded_env(run, env, given("env_settings", env_settings))
    name = str(layer.pop(("agent", "name"), ""))
    layer = {place: value for place, value in layer.items() if place[0] != "env"}
    layer |= as_layer({"env": settings.model_dump(), "devices": devices})
    config = resolve(agent_class(name, trust.may_import(name)), source, layer)
    check_same_env(folder, config)
    launch = Launch(folder, source, config, quiet, started, callback, from_record=True)
    return carry_out(launch)
