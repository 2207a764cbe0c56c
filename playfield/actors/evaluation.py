"""Scoring a policy over whole episodes."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from playfield import stats
from playfield.actors.perception import Recall, Sight
from playfield.actors.policy import Policy
from playfield.actors.seeds import Stream
from playfield.actors.tally import Episode, Tally, stack_rows
from playfield.envs.base import VectorEnv
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvSource
from playfield.timestep import TimeStep

EPISODE_CAP = 100_000  # steps, for envs with no time limit


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    cut: list[bool]  # by a time limit
    human_normalised: float | None = None  # the mean, where 0 is random play and 1 a human's

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The mean's 95% interval, which one episode cannot give."""
        _, low, high = stats.mean(self.returns, fewest=2)
        return None if low is None or high is None else (low, high)


def evaluation_envs(source: EnvSource, training: EnvSettings, episodes: int) -> VectorEnv:
    """As in training, but a lost life cannot pass for a game's end."""
    num_envs = source.protocol.get("num_envs", min(training.num_envs, episodes))
    changes = {"num_envs": num_envs, "life_loss": None}
    return source.open(training.model_copy(update=changes))


def play_episodes(
    policy: Policy,
    envs: VectorEnv,
    episodes: int,
    seed: int,
    greedy: bool = True,
    should_stop: Callable[[], bool] = lambda: False,
    watch: Callable[[Recall, TimeStep, np.ndarray | None], None] = lambda *_: None,
) -> Evaluation | None:
    """Plays exactly `episodes` episodes, unless `should_stop` interrupts.

    `watch` gets each row with the recall from before it, and the action if one is then taken.
    """
    envs.time_limit = envs.time_limit or EPISODE_CAP
    # Each env has a fixed share. Taking the first episodes to end would favour short ones.
    owed = np.bincount(np.arange(episodes) % envs.num_envs, minlength=envs.num_envs)
    finished: list[Episode] = []
    recall, key = Recall.blank(policy.network, envs.num_envs), Stream.EVALUATION_ACTING.key(seed)
    tally = Tally.blank(envs.num_envs)
    timestep = envs.reset(Stream.EVALUATION_ENVS.seeds(seed, envs.num_envs))
    while owed.any():
        if should_stop():
            return None
        after, key, action = policy.step(recall, Sight.of(timestep), key, greedy)
        watch(recall, timestep, action := np.asarray(action))
        recall, timestep = after, envs.step(action)
        tally, ended = tally.after(stack_rows([timestep]), envs.final_infos)
        for episode in ended:
            if owed[episode.env]:
                owed[episode.env] -= 1
                finished.append(episode)
    watch(recall, timestep, None)
    return Evaluation(
        [episode.score for episode in finished],
        [episode.length for episode in finished],
        [episode.cut for episode in finished],
    )
