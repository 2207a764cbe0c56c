"""Independent random streams from a run's one seed."""

import enum

import jax
import numpy as np

from playfield.timestep import Array


class Stream(enum.IntEnum):
    NETWORK = 0
    LEARNING = 1
    ACTING = 2
    ENVS = 3
    EVALUATION_ACTING = 4
    EVALUATION_ENVS = 5
    SELECTION = 6  # the episodes that choose the best policy are not those that later score it

    def seeds(self, seed: int, count: int) -> np.ndarray:
        """`count` seeds below 2**31, which is ALE's limit."""
        words = np.random.SeedSequence(seed, spawn_key=[self]).generate_state(count)
        return (words >> 1).astype(np.int32)

    def key(self, seed: int) -> Array:
        """As raw words, which pass into compiled code faster than a typed key."""
        return jax.device_put(self.seeds(seed, 2).astype(np.uint32))
