"""Memory carries features from step to step, and forgets them when an episode starts."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from playfield.networks.dense import INITIALISERS, orthogonal
from playfield.networks.settings import NetworkSettings
from playfield.networks.transformer import Transformer
from playfield.timestep import Array, Tree


def _mostly_open(inputs: Array) -> Array:
    """A gate that starts open, as Jozefowicz et al. (2015) advise for the forget gate.

    No gradient reaches a cue from before the rollout, so it must be kept before it is of use.
    """
    return nn.sigmoid(inputs + 2)


class Recurrent(nn.Module):
    """Steps one of Flax's cells through time."""

    settings: NetworkSettings

    @nn.nowrap
    def cell(self) -> nn.RNNCellBase:
        size = self.settings.memory_size
        if self.settings.memory == "rnn":
            # Small inputs keep tanh near its linear part, where an orthogonal step forgets little.
            gentle = nn.initializers.variance_scaling(0.01, "fan_in", "normal")
            return nn.SimpleCell(size, kernel_init=gentle)
        kind = nn.GRUCell if self.settings.memory == "gru" else nn.OptimizedLSTMCell
        return kind(
            size,
            gate_fn=_mostly_open,
            kernel_init=INITIALISERS["lecun"],
            recurrent_kernel_init=orthogonal(1.0),
        )

    @nn.nowrap
    def blank(self, batch: int) -> Tree:
        zeros = jnp.zeros((batch, self.settings.memory_size))
        return (zeros, jnp.copy(zeros)) if self.settings.memory == "lstm" else zeros

    @nn.compact
    def __call__(self, carry: Tree, features: Array, first: Array) -> tuple[Tree, Array]:
        """Unrolls over the leading axis of `features` [T, B, F] and `first` [T, B]."""

        def step(cell: nn.Module, carry: Tree, row: tuple[Array, Array]) -> tuple[Tree, Array]:
            features, first = row
            return cell(
                jax.tree.map(lambda old: jnp.where(first[:, None], 0, old), carry), features
            )

        unroll = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        return unroll(self.cell(), carry, (features, first))


def memory_for(settings: NetworkSettings, name: str | None = None) -> Recurrent | Transformer:
    return (Transformer if settings.memory == "transformer" else Recurrent)(settings, name=name)
