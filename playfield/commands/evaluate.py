"""`playfield eval` and `playfield.evaluate`."""

import contextlib
import dataclasses
import json
import statistics
from pathlib import Path
from typing import Literal

from playfield.actors.evaluation import Evaluation, evaluation_envs, play_episodes
from playfield.actors.policy import load
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike, EnvSource
from playfield.errors import UsageError
from playfield.rundir import trust
from playfield.rundir.folder import RunFolder, read_toml
from playfield.settings import Count, Settings, Whole


class _Request(Settings):
    episodes: Count
    seed: Whole


def evaluate(
    run: str | Path,
    *,
    episodes: int = 20,
    checkpoint: Literal["last", "best"] = "last",
    greedy: bool = True,
    seed: int = 0,
    env: EnvLike | None = None,
) -> Evaluation:
    """Plays whole episodes under the run's own protocol, on seeds that training did not use.

    `env` names the env again, for a run whose env came from a script or from someone else.
    """
    request = _Request(episodes=episodes, seed=seed)
    policy = load(run, checkpoint)
    config = RunFolder.existing(run).config
    recorded = read_toml(config).get("env")
    if not isinstance(recorded, dict) or "id" not in recorded:
        raise UsageError(f"{config} does not name its env under [env] id.")
    source = EnvSource.of(str(recorded.pop("id")))
    settings = EnvSettings(**recorded)
    if env is not None:
        trained_on, source = source, EnvSource.of(env)
        if source.id != trained_on.id:  # an Atari id stands for a protocol, which must hold
            settings = settings.model_copy(update=source.protocol)
    elif not source.is_importable:
        raise UsageError(f"this run's env was {source.id}. Name it again with --env, or env=.")
    elif source.names_code and not trust.is_remembered(source.id, settings.kwargs):
        raise UsageError(
            f"this run's env is the code {source.id}, with the arguments {settings.kwargs}, and "
            "you have not trained with it here. If you trust it, name it again with --env."
        )
    with contextlib.closing(evaluation_envs(source, settings, request.episodes)) as envs:
        if envs.spaces.spec != policy.spaces.spec:
            raise UsageError(
                f"{source.id} has the spaces {envs.spaces.observation} and {envs.spaces.action}, "
                f"but the policy has {policy.spaces.observation} and {policy.spaces.action}."
            )
        evaluation = play_episodes(policy, envs, request.episodes, request.seed, greedy)
    assert evaluation is not None
    return evaluation


def as_json(evaluation: Evaluation) -> str:
    return json.dumps({"mean": evaluation.mean, **dataclasses.asdict(evaluation)})


def as_text(evaluation: Evaluation) -> str:
    returns, lengths = evaluation.returns, evaluation.lengths
    text = (
        f"Mean return {evaluation.mean:,.6g} over {len(returns)} episodes (standard deviation "
        f"{statistics.pstdev(returns):,.3g}, from {min(returns):,.6g} to {max(returns):,.6g}).\n"
        f"Mean length {statistics.fmean(lengths):,.1f} steps."
    )
    if cut := [length for length, cut in zip(lengths, evaluation.cut, strict=True) if cut]:
        text += f" A time limit cut {len(cut)} of them, at {max(cut):,} steps."
    return text
