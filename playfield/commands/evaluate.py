"""`playfield eval` and `playfield.evaluate`."""

import contextlib
import dataclasses
import json
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from playfield.actors.evaluation import Evaluation, evaluation_envs, play_episodes
from playfield.actors.policy import Policy, load
from playfield.envs import atari
from playfield.envs.base import VectorEnv
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike, EnvSource
from playfield.errors import UsageError
from playfield.settings import Count, Settings, Whole, given
from playfield.stats import counted, readable
from playfield.training.recorded import recorded_env


class Request(Settings):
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
    env_settings: EnvSettings | Mapping[str, Any] | None = None,
) -> Evaluation:
    """Plays whole episodes under the run's own protocol, on seeds that training did not use.

    `env` names the env again, for a run whose env came from a script or from someone else.
    `env_settings` change the recorded ones.
    """
    request = Request(episodes=episodes, seed=seed)
    policy = load(run, checkpoint)
    source, settings = recorded_env(run, env, given("env_settings", env_settings))
    with contextlib.closing(evaluation_envs(source, settings, request.episodes)) as envs:
        check_fit(policy, source, envs)
        evaluation = play_episodes(policy, envs, request.episodes, request.seed, greedy)
    assert evaluation is not None
    normalised = atari.human_normalised(source.id, evaluation.mean)
    return dataclasses.replace(evaluation, human_normalised=normalised)


def check_fit(policy: Policy, source: EnvSource, envs: VectorEnv) -> None:
    if envs.spaces.spec != policy.spaces.spec:
        raise UsageError(
            f"{source.id} has the spaces {envs.spaces}, but the policy has {policy.spaces}."
        )


def as_json(evaluation: Evaluation) -> str:
    overall = {"mean": evaluation.mean, "interval": evaluation.interval}
    return json.dumps(overall | dataclasses.asdict(evaluation))


def as_text(evaluation: Evaluation) -> str:
    returns, lengths = evaluation.returns, evaluation.lengths
    text = f"Mean return {evaluation.mean:,.6g} over {counted(len(returns), 'episode')}"
    if evaluation.interval:
        low, high, least, most = map(readable, (*evaluation.interval, min(returns), max(returns)))
        text += f" (95% interval {low} to {high}; the episodes range from {least} to {most})"
    text += f".\nMean length {statistics.fmean(lengths):,.1f} steps."
    if cut := [length for length, cut in zip(lengths, evaluation.cut, strict=True) if cut]:
        text += f" A time limit cut {len(cut)} of them, at {max(cut):,} steps."
    if evaluation.human_normalised is not None:
        text += f"\nHuman-normalised score {evaluation.human_normalised:.3f} (random 0, human 1)."
    return text
