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


class Squashed(NamedTuple):
    """A Gaussian passed through tanh (Haarnoja et al., 2018, appendix C)."""

    inner: Gaussian

    def sample_with_log_prob(self, key: Array) -> tuple[Array, Array]:
        """Differentiable in the mean and the deviation."""
        drawn = self.inner.sample(key)
        log_slope = 2 * (math.log(2) - drawn - jax.nn.softplus(-2 * drawn))  # log(1 - tanh^2)
        return jnp.tanh(drawn), self.inner.log_prob(drawn) - log_slope.sum(-1)

    def mode(self) -> Array:
        return jnp.tanh(self.inner.mean)


class Joint(NamedTuple):
    """Independent choices and amounts. An action is their indices, then the amounts, as floats."""

    choices: Categorical | None  # with one more axis, over the choices
    amounts: Gaussian | None

    def sample(self, key: Array) -> Array:
        parts = [part for part in self if part]
        keys = jax.random.split(key) if len(parts) > 1 else [key]
        return _joined([part.sample(key) for part, key in zip(parts, keys, strict=True)])

    def mode(self) -> Array:
        return _joined([part.mode() for part in self if part])

    def log_prob(self, action: Array) -> Array:
        count = self.choices.log_probs.shape[-2] if self.choices else 0
        total = self.choices.log_prob(action[..., :count]).sum(-1) if self.choices else 0
        return total + (self.amounts.log_prob(action[..., count:]) if self.amounts else 0)

    def entropy(self) -> Array:
        total = self.choices.entropy().sum(-1) if self.choices else 0
        return total + (self.amounts.entropy() if self.amounts else 0)


def _joined(parts: list[Array]) -> Array:
    return jnp.concatenate(parts, -1, dtype=jnp.float32)
