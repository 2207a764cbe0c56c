"""An env in JAX: playfield train ppo examples/jax_env.py:Seeker --seeds 4"""

import jax
import jax.numpy as jnp
from gymnasium.spaces import Box

import playfield


class Seeker(playfield.JaxEnv):
    """A point that must reach the origin against a gusty wind."""

    observation_space = Box(-1, 1, (2,))
    action_space = Box(-0.1, 0.1, (2,))
    max_episode_steps = 50

    def __init__(self, wind: float = 0.01) -> None:
        self.wind = wind

    def reset(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        position = jax.random.uniform(key, (2,), minval=-1)
        return position, position  # the state, which may be any tree of arrays, and what is seen

    def step(self, state: jax.Array, action: jax.Array, key: jax.Array) -> tuple[jax.Array, ...]:
        position = (state + action + self.wind * jax.random.normal(key, (2,))).clip(-1, 1)
        distance = jnp.linalg.norm(position)
        return position, position, -distance, distance < 0.1
