"""Memory carries features from step to step, and forgets them when an episode starts.

The cells have the parameters of Flax's. Those multiply each step's input, and sum their weights'
gradients, inside the loop over time. Here both are one large product outside it.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from playfield.networks.dense import INITIALISERS, orthogonal
from playfield.networks.settings import NetworkSettings
from playfield.networks.transformer import Transformer
from playfield.timestep import Array, Tree

type Gates = list[Array]
type Step = Callable[[Tree, Gates, Gates], Tree]  # the carry, what the input adds, and what it adds


def _mostly_open(inputs: Array) -> Array:
    """A gate that starts open, as Jozefowicz et al. (2015) advise for the forget gate.

    No gradient reaches a cue from before the rollout, so it must be kept before it is of use.
    """
    return nn.sigmoid(inputs + 2)


def _rnn(hidden: Array, seen: Gates, recalled: Gates) -> Array:
    return jnp.tanh(seen[0] + recalled[0])


def _gru(hidden: Array, seen: Gates, recalled: Gates) -> Array:
    reset, keep = (_mostly_open(seen[gate] + recalled[gate]) for gate in (0, 1))
    return (1 - keep) * jnp.tanh(seen[2] + reset * recalled[2]) + keep * hidden


def _lstm(carry: Tree, seen: Gates, recalled: Gates) -> Tree:
    write, keep, new, read = map(jnp.add, seen, recalled, strict=True)
    cell = _mostly_open(keep) * carry[0] + _mostly_open(write) * jnp.tanh(new)
    return cell, _mostly_open(read) * jnp.tanh(cell)


class Kind(NamedTuple):
    step: Step
    name: str
    gates: tuple[str, ...]
    biased: tuple[str, ...]  # of the layers, which are named i or h and then the gate
    init: nn.initializers.Initializer = INITIALISERS["lecun"]


# Small inputs keep tanh near its linear part, where an orthogonal step forgets little.
_GENTLE = nn.initializers.variance_scaling(0.01, "fan_in", "normal")
KINDS = {
    "rnn": Kind(_rnn, "SimpleCell_0", ("",), ("i",), _GENTLE),
    "gru": Kind(_gru, "GRUCell_0", tuple("rzn"), ("ir", "iz", "in", "hn")),
    "lstm": Kind(_lstm, "OptimizedLSTMCell_0", tuple("ifgo"), ("hi", "hf", "hg", "ho")),
}


class _Weights(nn.Module):
    """Two dense layers for each gate: from the features, and from the hidden state."""

    kind: Kind
    size: int

    @nn.compact
    def __call__(self, features: Array) -> tuple[Array, Array, Array]:
        """For all gates side by side: what the features add, and the other layers' weights."""
        seen, kernels, biases = [], [], []
        for gate in self.kind.gates:
            seen.append(self._layer(f"i{gate}", self.kind.init)(features))
            layer = self._layer(f"h{gate}", orthogonal(1.0))
            zeros = jnp.zeros(self.size)
            layer(zeros)  # makes its parameters
            kernels.append(layer.variables["params"]["kernel"])
            biases.append(layer.variables["params"].get("bias", zeros))
        return jnp.concatenate(seen, -1), jnp.concatenate(kernels, -1), jnp.concatenate(biases)

    @nn.nowrap
    def _layer(self, name: str, init: nn.initializers.Initializer) -> nn.Dense:
        return nn.Dense(self.size, name in self.kind.biased, kernel_init=init, name=name)


class Recurrent(nn.Module):
    settings: NetworkSettings

    @nn.nowrap
    def blank(self, batch: int) -> Tree:
        zeros = jnp.zeros((batch, self.settings.memory_size))
        return (zeros, jnp.copy(zeros)) if self.settings.memory == "lstm" else zeros

    @nn.compact
    def __call__(self, carry: Tree, features: Array, first: Array) -> tuple[Tree, Array]:
        """Unrolls over the leading axis of `features` [T, B, F] and `first` [T, B]."""
        kind = KINDS[self.settings.memory]
        seen, kernel, bias = _Weights(kind, self.settings.memory_size, name=kind.name)(features)
        return _unroll(kind.step, kernel, first, carry, seen, jnp.broadcast_to(bias, seen.shape))


def _scan(step: Step, kernel: Array, first: Array, carry: Tree, seen: Array, biases: Array) -> Tree:
    """The last carry and each output, and then the hidden state that each step began with."""
    gates = functools.partial(
        jnp.split, indices_or_sections=kernel.shape[1] // len(kernel), axis=-1
    )

    def advance(carry: Tree, row: Tree) -> Tree:
        first, seen, bias = row
        carry = jax.tree.map(lambda old: jnp.where(first[:, None], 0, old), carry)
        hidden = jax.tree.leaves(carry)[-1]
        carry = step(carry, gates(seen), gates(hidden @ kernel + bias))
        return carry, (jax.tree.leaves(carry)[-1], hidden)

    carry, (outputs, hidden) = jax.lax.scan(advance, carry, (first, seen, biases))
    return (carry, outputs), hidden


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _unroll(step: Step, *arguments: Tree) -> tuple[Tree, Array]:
    return _scan(step, *arguments)[0]


def _forward(step: Step, kernel: Array, first: Array, *rest: Tree) -> Tree:
    result, *kept = jax.vjp(functools.partial(_scan, step, kernel, first), *rest, has_aux=True)
    return result, kept


def _backward(step: Step, kept: Tree, grad: Tree) -> Tree:
    pull_back, hidden = kept
    carry, seen, biases = pull_back(grad)
    return jnp.einsum("tbh,tbg->hg", hidden, biases), None, carry, seen, biases


_unroll.defvjp(_forward, _backward)


def memory_for(settings: NetworkSettings, name: str | None = None) -> Recurrent | Transformer:
    return (Transformer if settings.memory == "transformer" else Recurrent)(settings, name=name)
