"""What every batch of envs provides."""

from typing import Protocol

import numpy as np

from playfield.envs.spaces import Spaces
from playfield.timestep import TimeStep

# An order for one env is a seed, with which it starts an episode at once, or one of these.
CARRY_ON = -1
REST = -2  # its row will be ignored, so it need not step


class VectorEnv(Protocol):
    """Envs stepped together. A step from a `last` row ignores the action and starts an episode."""

    num_envs: int
    spaces: Spaces
    time_limit: int | None  # in steps
    final_infos: list[dict[str, float]]  # of the envs that the latest step ended, in their order
    reseed_period: int | None  # steps that make a re-seed's cost small; None if envs take no orders

    def reset(self, seeds: np.ndarray) -> TimeStep:
        """Starts an episode in every env, with one seed for each."""

    def step(self, actions: np.ndarray, orders: np.ndarray | None = None) -> TimeStep:
        """Returns fresh arrays, with the env's own unclipped rewards."""

    def close(self) -> None: ...
