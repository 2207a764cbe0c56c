"""What every batch of envs provides."""

from typing import Protocol

import numpy as np

from playfield.envs.spaces import Spaces
from playfield.timestep import TimeStep


class VectorEnv(Protocol):
    """Envs stepped together. A step from a `last` row ignores the action and starts an episode."""

    num_envs: int
    spaces: Spaces
    time_limit: int | None  # in steps

    def reset(self, seeds: np.ndarray) -> TimeStep:
        """Starts an episode in every env, with one seed for each."""

    def step(self, actions: np.ndarray) -> TimeStep:
        """Returns fresh arrays, with the env's own unclipped rewards."""

    def close(self) -> None: ...


def opening(obs: np.ndarray) -> TimeStep:
    """The row that starts an episode in every env."""
    count = len(obs)
    return TimeStep(
        obs,
        reward=np.zeros(count),
        discount=np.ones(count, np.float32),
        first=np.ones(count, bool),
        last=np.zeros(count, bool),
    )
