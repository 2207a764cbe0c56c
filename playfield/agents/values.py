"""Ways to represent an action's return, each a head with its loss.

All give weighted atoms, so the rest of Q-learning is written once. A scalar is one atom.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from playfield.networks.heads import per_action
from playfield.timestep import Array

COSINES = 64


class Atoms(NamedTuple):
    """[..., actions, atoms], or [..., atoms] for one action."""

    values: Array
    weights: Array
    detail: Array = None  # for the loss: the weights' logarithms, or the quantiles' fractions

    @classmethod
    def equal(cls, values: Array, detail: Array = None) -> Atoms:
        return cls(values, jnp.full_like(values, 1 / values.shape[-1]), detail)

    def under(self, policy: Array) -> Atoms:
        """Averages over the actions, with these probabilities."""
        return jax.tree.map(lambda field: (policy[..., None] * field).sum(-2), self)


class Returns(NamedTuple):
    atoms: Atoms
    legal: Array


class AtomHead(nn.Module):
    actions: int
    count: int
    dueling: bool
    noisy: bool

    @nn.compact
    def __call__(self, features: Array, legal: Array) -> Returns:
        return Returns(self.atoms(features), legal)

    def atoms(self, features: Array) -> Atoms:
        raise NotImplementedError

    def loss(self, guess: Atoms, target: Atoms) -> tuple[Array, Array]:
        """The loss of each transition, and the error from which it gets its priority."""
        raise NotImplementedError


class Scalar(AtomHead):
    """The expected return alone."""

    @nn.nowrap
    def atoms(self, features: Array) -> Atoms:
        return Atoms.equal(per_action(features, self.actions, 1, self.dueling, self.noisy))

    @nn.nowrap
    def loss(self, guess: Atoms, target: Atoms) -> tuple[Array, Array]:
        errors = (guess.values - target.values)[..., 0]
        return optax.huber_loss(errors), abs(errors)


class Categorical(AtomHead):
    """Learned weights on fixed values (Bellemare et al., 2017)."""

    low: float
    high: float

    @nn.nowrap
    def atoms(self, features: Array) -> Atoms:
        logits = per_action(features, self.actions, self.count, self.dueling, self.noisy)
        values = np.linspace(self.low, self.high, self.count, dtype=np.float32)
        log_weights = nn.log_softmax(logits)
        return Atoms(jnp.broadcast_to(values, logits.shape), jnp.exp(log_weights), log_weights)

    @nn.nowrap
    def loss(self, guess: Atoms, target: Atoms) -> tuple[Array, Array]:
        """Equation 7, then the cross-entropy. Rainbow takes the KL divergence as the priority."""
        place = (target.values - self.low) / (self.high - self.low) * (self.count - 1)
        distance = abs(place.clip(0, self.count - 1)[..., None] - np.arange(self.count))
        projected = (target.weights[..., None] * nn.relu(1 - distance)).sum(-2)
        cross_entropy = -(projected * guess.detail).sum(-1)
        return cross_entropy, cross_entropy - jax.scipy.special.entr(projected).sum(-1)


class Quantile(AtomHead):
    """Learned values at fixed fractions (Dabney et al., 2018a)."""

    kappa: float

    @nn.nowrap
    def atoms(self, features: Array) -> Atoms:
        values = per_action(features, self.actions, self.count, self.dueling, self.noisy)
        return Atoms.equal(values, jnp.broadcast_to(self._midpoints(), values.shape))

    @nn.nowrap
    def loss(self, guess: Atoms, target: Atoms) -> tuple[Array, Array]:
        """Equation 10: summed over our quantiles, and averaged over the target's."""
        fixed = jax.lax.stop_gradient(guess.values)
        errors = target.values[..., None] - fixed[..., None, :]
        fractions, clipped = guess.detail[..., None, :], errors.clip(-self.kappa, self.kappa)
        slopes = jnp.where(errors < 0, 1 - fractions, fractions) * clipped / self.kappa
        loss = (slopes * (errors - clipped / 2)).mean(-2).sum(-1)
        # The second term is 0, and carries the gradient. JAX's own would keep every pair in memory.
        return loss + (slopes.mean(-2) * (fixed - guess.values)).sum(-1), loss

    @nn.nowrap
    def _midpoints(self) -> Array:
        return (jnp.arange(self.count) + 0.5) / self.count


class Implicit(Quantile):
    """Learned values at sampled fractions (Dabney et al., 2018b), or midpoints without a key."""

    @nn.nowrap
    def atoms(self, features: Array) -> Atoms:
        fractions = self._midpoints()
        if self.has_rng("sample"):
            fractions = jax.random.uniform(
                self.make_rng("sample"), (*features.shape[:-1], self.count)
            )
        cosines = jnp.cos(jnp.pi * fractions[..., None] * np.arange(COSINES))
        embedding = nn.relu(nn.Dense(features.shape[-1], name="fractions")(cosines))  # equation 4
        mixed = features[..., None, :] * embedding
        values = per_action(mixed, self.actions, 1, self.dueling, self.noisy)[..., 0].swapaxes(
            -1, -2
        )
        return Atoms.equal(values, jnp.broadcast_to(fractions[..., None, :], values.shape))
