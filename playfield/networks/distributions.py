"""Distributions over actions. Leading axes are batch axes."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from playfield.timestep import Array


def pick(values: Array, action: Array) -> Array:
    """values[..., action]. A one-hot, because a gather's gradient is a slow scatter."""
    return jnp.where(jnp.arange(values.shape[-1]) == action[..., None], values, 0).sum(-1)


class Categorical(NamedTuple):
    log_probs: Array

    def sample(self, key: Array) -> Array:
        return jax.random.categorical(key, self.log_probs)

    def mode(self) -> Array:
        return self.log_probs.argmax(-1)

    def log_prob(self, action: Array) -> Array:
        return pick(self.log_probs, action)

    def entropy(self) -> Array:
        return -(jnp.exp(self.log_probs) * self.log_probs).sum(-1)


class Gaussian(NamedTuple):
    """Independent dimensions. Samples are clipped to the env's bounds only on their way to it."""

    mean: Array
    log_std: Array

    def sample(self, key: Array) -> Array:
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, action: Array) -> Array:
        return jax.scipy.stats.norm.logpdf(action, self.mean, jnp.exp(self.log_std)).sum(-1)

    def entropy(self) -> Array:
        return (self.log_std + math.log(2 * math.pi * math.e) / 2).sum(-1)
