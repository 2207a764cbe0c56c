"""What a run holds, and what an iteration gives."""

from typing import NamedTuple

from playfield.actors.collector import (
    Behaviour,
    CollectorState,
    Rollout,
)
from playfield.actors.tally import Episode
from playfield.networks.network import Network
from playfield.networks.standardise import Statistics
from playfield.timestep import Array, Clock, Trajectory, Tree
from playfield.training.learners import (
    LearnerState,
    Report,
)
from playfield.training.reward_scale import ReturnSizes


class Learning(NamedTuple):
    """What the compiled update reads and replaces."""

    network: Network
    learner: LearnerState
    returns: ReturnSizes | None
    key: Array

    def behaviour(self, clock: Tree) -> Behaviour:
        return Behaviour(self.network, self.learner.agent.params, clock)


class Inheritance(NamedTuple):
    """What a run starts with from another."""

    params: dict[str, Array]  # by path
    statistics: dict[str, Statistics]


class Lesson(NamedTuple):
    """A rollout, the time at which it began, and the updates that are due after it."""

    rollout: Rollout | Trajectory
    clock: Clock
    due: Array


class RunState(NamedTuple):
    learning: Learning
    collector: CollectorState
    rollouts: int
    waiting: Lesson | None = None  # with a lag: collected, and not yet learned from

    @property
    def steps(self) -> int:
        return self.collector.tally.steps


class Iteration(NamedTuple):
    steps: int
    episodes: list[Episode]
    report: Report
    ago: float = 0.0  # seconds since it ended
    failure: Exception | None = None  # of this run alone, where several advance together
