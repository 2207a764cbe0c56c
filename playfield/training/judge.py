"""Evaluation during training, on envs and seeds of its own."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from playfield.actors.evaluation import play_episodes
from playfield.actors.policy import Policy
from playfield.actors.seeds import Stream
from playfield.envs.base import VectorEnv
from playfield.training import hosts
from playfield.training.settings import RunSettings


@dataclass
class Standing:
    """What the evaluations have shown so far."""

    step: int = 0  # of the latest
    best: float | None = None
    since_best: int = 0  # evaluations that have not beaten it


def judge(
    policy: Policy,
    envs: VectorEnv,
    settings: RunSettings,
    standing: Standing,
    step: int,
    should_stop: Callable[[], bool],
) -> dict[str, float] | None:
    """Updates `standing`, and gives the points to log. None if it was stopped."""
    seed = int(Stream.SELECTION.seeds(settings.seed, 1)[0])
    result = hosts.is_leader() and play_episodes(
        policy, envs, settings.eval_episodes, seed, should_stop=should_stop
    )
    points = result and {
        "eval/return": result.mean,
        "eval/length": statistics.fmean(result.lengths),
    }
    if not (points := hosts.from_all(points)[0]):
        return None
    standing.step, standing.since_best = step, standing.since_best + 1
    if standing.best is None or points["eval/return"] > standing.best:
        standing.best, standing.since_best = points["eval/return"], 0
    return points
