"""Heads turn features into what an agent needs: a policy, a value or Q-values."""

import flax.linen as nn
import jax.numpy as jnp

from playfield.networks.distributions import Categorical, Gaussian
from playfield.timestep import Array, Spec


def _linear(size: int, gain: float) -> nn.Dense:
    return nn.Dense(size, kernel_init=nn.initializers.orthogonal(gain))


class PolicyHead(nn.Module):
    spec: Spec

    @nn.compact
    def __call__(self, features: Array) -> Categorical | Gaussian:
        # The small gain makes the first policy nearly uniform.
        outputs = _linear(self.spec.action_size, gain=0.01)(features)
        if self.spec.discrete:
            return Categorical(nn.log_softmax(outputs))
        log_std = self.param("log_std", nn.initializers.zeros, (self.spec.action_size,))
        return Gaussian(outputs, jnp.broadcast_to(log_std, outputs.shape))


class ValueHead(nn.Module):
    @nn.compact
    def __call__(self, features: Array) -> Array:
        return _linear(1, gain=1.0)(features)[..., 0]


class QHead(nn.Module):
    actions: int
    dueling: bool

    @nn.compact
    def __call__(self, features: Array) -> Array:
        q = _linear(self.actions, gain=0.1)(features)
        if self.dueling:  # Wang et al. (2016), equation 9
            return _linear(1, gain=0.1)(features) + q - q.mean(-1, keepdims=True)
        return q
