"""Scoring a policy over whole episodes."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from playfield.actors.perception import Recall, Sight
from playfield.actors.policy import Policy
from playfield.actors.seeds import Stream
from playfield.actors.tally import Episode, Tally, stack_rows
from playfield.envs.base import VectorEnv
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvSource

EPISODE_CAP = 100_000  # steps, for envs with no time limit


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    cut: list[bool]  # by a time limit

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)


def evaluation_envs(source: EnvSource, training: EnvSettings, episodes: int) -> VectorEnv:
    """As in training, but every episode ends, and a lost life cannot pass for a game's end."""
    num_envs = source.protocol.get("num_envs", min(training.num_envs, episodes))
    changes = {"num_envs": num_envs, "life_loss": None}
    envs = source.open(training.model_copy(update=changes))
    envs.time_limit = envs.time_limit or EPISODE_CAP
    return envs


def play_episodes(
    policy: Policy,
    envs: VectorEnv,
    episodes: int,
    seed: int,
    greedy: bool = True,
    should_stop: Callable[[], bool] = lambda: False,
) -> Evaluation | None:
    """Plays exactly `episodes` episodes, unless `should_stop` interrupts."""
    # Each env has a fixed share. Taking the first episodes to end would favour short ones.
    owed = np.bincount(np.arange(episodes) % envs.num_envs, minlength=envs.num_envs)
    finished: list[Episode] = []
    recall, key = Recall.blank(policy.network, envs.num_envs), Stream.EVALUATION_ACTING.key(seed)
    tally = Tally.blank(envs.num_envs)
    timestep = envs.reset(Stream.EVALUATION_ENVS.seeds(seed, envs.num_envs))
    while owed.any():
        if should_stop():
            return None
        recall, key, action = policy.act_on_batch(recall, Sight.of(timestep), key, greedy)
        timestep = envs.step(np.asarray(action))
        tally, ended = tally.after(stack_rows([timestep]), envs.final_infos)
        for episode in ended:
            if owed[episode.env]:
                owed[episode.env] -= 1
                finished.append(episode)
    return Evaluation(
        [episode.score for episode in finished],
        [episode.length for episode in finished],
        [episode.cut for episode in finished],
    )
