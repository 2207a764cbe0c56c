"""Heads turn features into what an agent needs: a policy, a value or Q-values.

Each is also given the env's action mask, or None, so that no agent has to know of masks.
"""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from playfield.networks.dense import MLP, NoisyDense, orthogonal
from playfield.networks.distributions import Categorical, Gaussian, Joint, Squashed
from playfield.timestep import Array, Spec

# Finite, so that an illegal action's share of the entropy is 0 and not NaN.
ILLEGAL_LOGIT = -1e30
LOG_STD_RANGE = -10, 2


def linear(size: int, gain: float, noisy: bool = False, name: str | None = None) -> nn.Dense:
    kind = NoisyDense if noisy else nn.Dense
    return kind(size, kernel_init=orthogonal(gain), name=name)


class PolicyHead(nn.Module):
    spec: Spec

    @nn.compact
    def __call__(self, features: Array, legal: Array) -> Categorical | Joint:
        choices, amounts = self.spec.choices, self.spec.amounts
        # The small gain makes the first policy nearly uniform.
        outputs = linear(sum(choices) + amounts, gain=0.01)(features)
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
        return linear(1, gain=1.0)(features)[..., 0]


class SquashedPolicyHead(nn.Module):
    amounts: int

    @nn.compact
    def __call__(self, features: Array, legal: Array) -> Squashed:
        mean, log_std = jnp.split(linear(2 * self.amounts, gain=0.01)(features), 2, -1)
        return Squashed(Gaussian(mean, log_std.clip(*LOG_STD_RANGE)))


class _Critics(nn.Module):
    width: int

    @nn.compact
    def __call__(self, features: Array, action: Array) -> Array:
        inputs = jnp.concatenate([features, action], -1)
        twins = [linear(1, gain=0.1)(MLP((self.width,) * 2)(inputs)) for _ in range(2)]
        return jnp.concatenate(twins, -1)


class TwinCriticHead(nn.Module):
    """Gives a function from continuous actions to two estimates of their value, [..., 2]."""

    amounts: int
    width: int

    @nn.compact
    def __call__(self, features: Array, legal: Array) -> Callable[[Array], Array]:
        critics = _Critics(self.width, parent=None)
        action = jnp.zeros((*features.shape[:-1], self.amounts))
        params = self.param("critics", lambda key: critics.init(key, features, action)["params"])
        # A tree whose one leaf is the features, so that its rows can be picked as any output's.
        return jax.tree_util.Partial(functools.partial(critics.apply, {"params": params}), features)


def per_action(
    features: Array, actions: int, count: int, dueling: bool, noisy: bool = False
) -> Array:
    """[..., actions, count]. Called inside a head, which then owns the layers."""
    shape = *features.shape[:-1], -1, count
    outputs = linear(actions * count, 0.1, noisy, "Dense_0")(features).reshape(shape)
    if dueling:  # Wang et al. (2016), equation 9
        state = linear(count, 0.1, noisy, "Dense_1")(features).reshape(shape)
        outputs = state + outputs - outputs.mean(-2, keepdims=True)
    return outputs


def only_legal(q: Array, legal: Array) -> Array:
    """An illegal action is worth minus infinity, so it is neither chosen nor bootstrapped from."""
    return q if legal is None else jnp.where(legal, q, -jnp.inf)


class QHead(nn.Module):
    actions: int
    dueling: bool = False

    @nn.compact
    def __call__(self, features: Array, legal: Array) -> Array:
        return only_legal(per_action(features, self.actions, 1, self.dueling)[..., 0], legal)
