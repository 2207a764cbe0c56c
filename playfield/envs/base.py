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
    final_infos: list[dict[str, float]]  # of the envs that the latest step ended, in their order

    def reset(self, seeds: np.ndarray) -> TimeStep:
        """Starts an episode in every env, with one seed for each."""

    def step(self, actions: np.ndarray) -> TimeStep:
        """Returns fresh arrays, with the env's own unclipped rewards."""

    def close(self) -> None: ...
