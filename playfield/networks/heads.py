"""Heads turn features into what an agent needs: a policy, a value or Q-values.

Each is also given the env's action mask, or None, so that no agent has to know of masks.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from playfield.networks.distributions import Categorical, Gaussian, Joint
from playfield.timestep import Array, Spec

# Finite, so that an illegal action's share of the entropy is 0 and not NaN.
ILLEGAL_LOGIT = -1e30


def _linear(size: int, gain: float) -> nn.Dense:
    return nn.Dense(size, kernel_init=nn.initializers.orthogonal(gain))


class PolicyHead(nn.Module):
    spec: Spec

    @nn.compact
    def __call__(self, features: Array, legal: Array) -> Categorical | Joint:
        choices, amounts = self.spec.choices, self.spec.amounts
        # The small gain makes the first policy nearly uniform.
        outputs = _linear(sum(choices) + amounts, gain=0.01)(features)
        logits, mean = outputs[..., : sum(choices)], outputs[..., sum(choices) :]
        if legal is not None:
            logits = jnp.where(legal, logits, ILLEGAL_LOGIT)
        if self.spec.is_one_choice:
            return Categorical(nn.log_softmax(logits))
        categorical = Categorical(nn.log_softmax(_by_choice(logits, choices))) if choices else None
        gaussian = None
        if amounts:
            log_std = self.param("log_std", nn.initializers.zeros, (amounts,))
            gaussian = Gaussian(mean, jnp.broadcast_to(log_std, mean.shape))
        return Joint(categorical, gaussian)


def _by_choice(logits: Array, choices: tuple[int, ...]) -> Array:
    """[..., sum(choices)] -> [..., len(choices), max(choices)], padded with illegal values."""
    if len(set(choices)) == 1:
        return logits.reshape(*logits.shape[:-1], len(choices), -1)
    counts, values = np.array(choices)[:, None], np.arange(max(choices))
    columns = counts.cumsum(0) - counts + np.minimum(values, counts - 1)
    return jnp.where(values < counts, logits[..., columns], ILLEGAL_LOGIT)


class ValueHead(nn.Module):
    @nn.compact
    def __call__(self, features: Array, legal: Array) -> Array:
        return _linear(1, gain=1.0)(features)[..., 0]


class QHead(nn.Module):
    """An illegal action is worth minus infinity, so it is neither chosen nor bootstrapped from."""

    actions: int
    dueling: bool = False

    @nn.compact
    def __call__(self, features: Array, legal: Array) -> Array:
        q = _linear(self.actions, gain=0.1)(features)
        if self.dueling:  # Wang et al. (2016), equation 9
            q = _linear(1, gain=0.1)(features) + q - q.mean(-1, keepdims=True)
        return q if legal is None else jnp.where(legal, q, -jnp.inf)
