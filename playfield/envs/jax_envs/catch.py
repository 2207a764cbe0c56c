"""A small game that is played from pixels."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

from playfield.envs.jax_envs import JaxEnv
from playfield.timestep import Array

CELLS = 10


class Catch(JaxEnv):
    """Move a paddle under a falling ball (Mnih et al., 2014). A catch pays 1, and a miss -1."""

    action_space = Discrete(3)
    max_episode_steps = CELLS

    def __init__(self, cell_pixels: int = 4) -> None:
        self._cells = np.arange(CELLS).repeat(cell_pixels)  # of each row or column of pixels
        self.observation_space = Box(0, 255, (len(self._cells),) * 2 + (1,), np.uint8)

    def reset(self, key: Array) -> tuple[Array, Array]:
        state = jnp.array([0, jax.random.randint(key, (), 0, CELLS), CELLS // 2])
        return state, self._screen(state)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, Array, Array, Array]:
        row, ball, paddle = state = (state + jnp.array([1, 0, action - 1])).clip(0, CELLS - 1)
        has_landed = row == CELLS - 1
        return state, self._screen(state), has_landed * jnp.where(ball == paddle, 1, -1), has_landed

    def _screen(self, state: Array) -> Array:
        def cell(row: Array, column: Array) -> Array:
            return (row == self._cells[:, None, None]) & (column == self._cells[:, None])

        return jnp.uint8(255) * (cell(state[0], state[1]) | cell(CELLS - 1, state[2]))
