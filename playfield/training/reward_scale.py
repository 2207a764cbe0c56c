"""The running size of returns, so that one set of defaults suits rewards of any size."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from playfield.networks.network import Network
from playfield.timestep import Array, TimeStep, Trajectory

LARGEST_RETURN = 10  # in scaled units. Rare rewards would otherwise be huge, or need clipping


class ReturnSizes(NamedTuple):
    """Of the discounted sum of each episode's rewards so far, as in Engstrom et al. (2020)."""

    sums: Array  # [B]
    mean_square: Array
    weight: Array
    largest: Array

    @classmethod
    def blank(cls, num_envs: int) -> ReturnSizes:
        return cls(jnp.zeros(num_envs), *jnp.zeros(3))

    @property
    def scale(self) -> Array:
        """Not a standard deviation, which is 0 where every return is the same."""
        size = jnp.maximum(jnp.sqrt(self.mean_square), self.largest / LARGEST_RETURN)
        return jnp.where(size > 0, size, 1)

    def updated(self, rows: TimeStep, gamma: float) -> ReturnSizes:
        """Adds a rollout, whose row 0 has been seen before."""

        def step(sums: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            sums = jnp.where(row[1], 0, gamma * sums + row[0])
            return sums, sums

        latest, sums = jax.lax.scan(step, self.sums, (rows.reward[1:], rows.first[1:]))
        steps = (~rows.first[1:]).sum()
        weight = self.weight + steps
        shift = ((sums**2).sum() - steps * self.mean_square) / jnp.maximum(weight, 1)
        largest = jnp.maximum(self.largest, abs(sums).max())
        return ReturnSizes(latest, self.mean_square + shift, weight, largest)


def scaled(network: Network, experience: Trajectory) -> Trajectory:
    """Replay keeps the env's own rewards, so old ones get today's scale."""
    if network.reward_scale is None:
        return experience
    reward = experience.timestep.reward / network.reward_scale
    return experience._replace(timestep=experience.timestep._replace(reward=reward))
