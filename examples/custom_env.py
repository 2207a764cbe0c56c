"""An env of your own: playfield train ppo examples/custom_env.py:Courier"""

from typing import Any

import gymnasium as gym
import numpy as np

MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


class Courier(gym.Env):
    """Fetch a parcel from anywhere on a grid, and bring it to the corner."""

    def __init__(self, size: int = 5) -> None:
        self.size = size
        place = gym.spaces.Box(0, size - 1, (2,), np.int64)
        self.observation_space = gym.spaces.Dict(
            courier=place, parcel=place, carrying=gym.spaces.Discrete(2)
        )
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.courier = np.zeros(2, np.int64)
        self.parcel = self.np_random.integers(1, self.size, 2)
        self.carrying, self.steps = False, 0
        return self.observe(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        self.courier = self.courier + MOVES[action]
        self.steps += 1
        picked_up = not self.carrying and bool((self.courier == self.parcel).all())
        self.carrying |= picked_up
        delivered = self.carrying and not self.courier.any()
        out_of_time = self.steps == 10 * self.size
        reward = picked_up + delivered - 0.02
        return self.observe(), reward, delivered, out_of_time, {"is_success": delivered}

    def action_masks(self) -> np.ndarray:
        """Optional: the moves that stay on the grid. No other is ever taken."""
        targets = self.courier + MOVES
        return ((targets >= 0) & (targets < self.size)).all(axis=1)

    def observe(self) -> dict:
        return {"courier": self.courier, "parcel": self.parcel, "carrying": int(self.carrying)}
