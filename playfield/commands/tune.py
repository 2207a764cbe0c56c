"""`playfield tune` and `playfield.tune`."""

import functools
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Unpack

from pydantic import Field

from playfield import usercode
from playfield.commands.launch import Launch
from playfield.commands.seeds import carry_out
from playfield.commands.train import AgentLike, Options, chosen_by, label_of
from playfield.envs.sources import EnvLike, EnvSource
from playfield.errors import UsageError, require
from playfield.rundir.folder import RunFolder, as_file_name
from playfield.settings import Count, Settings
from playfield.stats import FEWEST_SEEDS, counted
from playfield.training.loop import Callback, Result
from playfield.training.settings import FREE, Config, as_layer, dotted, resolve
from playfield.tuning.verdict import Verdict

SEEDS = 3


class _Request(Settings):
    trials: Annotated[Count, Field(le=100_000)]
    confirm_seeds: Annotated[Count, Field(ge=FEWEST_SEEDS, le=1024)]


def tune(
    agent: AgentLike,
    env: EnvLike,
    *,
    trials: int = 30,
    space: str | Path | Mapping[str, Any] | None = None,
    confirm_seeds: int = 5,
    study_dir: str | Path | None = None,
    quiet: bool = False,
    **options: Unpack[Options],
) -> Verdict:
    """Searches for the settings that score best. The same call continues the study, or joins it.

    `space` is a TOML file, or its tables. `options` are as for `train`, and hold in every trial.
    """
    require("tune", "optuna")
    from playfield.tuning.search import RUNGS, Search
    from playfield.tuning.space import search_space
    from playfield.tuning.study import Study

    request = _Request(trials=trials, confirm_seeds=confirm_seeds)
    (kind, chosen), source = chosen_by(agent, options), EnvSource.of(env)
    if source.built is not None:
        raise UsageError("each trial needs envs of its own. Pass a name, a class or a factory.")
    if study_dir is None and not source.is_importable:
        raise UsageError(f"give a study_dir, since {source.id} may be another env the next time.")
    chosen, settle = as_layer({"seeds": SEEDS}) | chosen, functools.partial(resolve, kind, source)
    base, searched = settle(chosen), search_space(space, chosen, settle)
    path = Path(
        study_dir or Path("runs", as_file_name(f"tune-{label_of(kind, source)}"))
    ).expanduser()
    with Launch(RunFolder(path / "unused"), source, base, True, 0).assembled():
        pass  # a mistake that no trial could mend is reported now

    def train(config: Config, folder: Path, callback: Callback | None) -> Result:
        if callback:  # it sees only the points that are logged
            config = config.with_run(
                log_every=min(config.run.log_every, config.run.steps // RUNGS or 1)
            )
        return carry_out(
            Launch(RunFolder(folder), source, config, True, time.monotonic(), callback)
        )

    def say(text: str) -> None:
        if not quiet:
            print(text, flush=True)

    settings = as_layer(base.as_toml()).items()
    question = {
        dotted(*place): usercode.portable(value) for place, value in settings if place not in FREE
    }
    search = Search(Study(path, searched, question, base.run.seed), chosen, settle, train, say)
    each = f"{counted(base.run.seeds or 1, 'seed')} x {base.run.steps:,} steps"
    say(f"{counted(request.trials, 'trial')} of {each}, in {path}")
    search.run_trials(request.trials)
    verdict = search.confirm(request.confirm_seeds)
    say(f"\n{verdict}")
    return verdict
