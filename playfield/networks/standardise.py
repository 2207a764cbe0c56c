"""Running statistics of observations, element by element."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from playfield.timestep import Array

CLIP = 5.0


class Statistics(NamedTuple):
    mean: Array
    variance: Array
    weight: Array  # observations seen

    @classmethod
    def around(cls, obs: Array) -> Statistics:
        """A first guess from a batch, which the first update all but replaces."""
        mean = obs.astype(jnp.float32).mean(0)
        return cls(mean, jnp.ones_like(mean), jnp.float32(1e-6))

    def updated(self, obs: Array) -> Statistics:
        """Merges in a batch, as in Chan et al. (1979)."""
        obs = obs.astype(jnp.float32)
        weight = self.weight + len(obs)
        share = len(obs) / weight
        shift = obs.mean(0) - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * obs.var(0)
        return Statistics(self.mean + share * shift, variance, weight)

    def standardise(self, obs: Array, resolution: float = 0.0) -> Array:
        return self.in_deviations(obs - self.mean, resolution)

    def in_deviations(self, change: Array, resolution: float) -> Array:
        """A change as small as `resolution`, or as a rounding error, is not blown up."""
        floor = resolution**2 or (1e-6 * self.mean) ** 2 + 1e-24
        return (change * jax.lax.rsqrt(self.variance + floor)).clip(-CLIP, CLIP)
