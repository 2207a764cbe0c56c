"""Memory carries features from step to step, and forgets them when an episode starts."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from playfield.timestep import Array, Tree


def _mostly_open(inputs: Array) -> Array:
    """A gate that starts open, as Jozefowicz et al. (2015) advise for the forget gate.

    No gradient reaches a cue from before the rollout, so it must be kept before it is of use.
    """
    return nn.sigmoid(inputs + 2)


class LSTM(nn.Module):
    size: int

    @staticmethod
    def blank(size: int, batch: int) -> Tree:
        return jnp.zeros((batch, size)), jnp.zeros((batch, size))

    @nn.compact
    def __call__(self, carry: Tree, features: Array, first: Array) -> tuple[Tree, Array]:
        """Unrolls over the leading axis of `features` [T, B, F] and `first` [T, B]."""

        def step(cell: nn.Module, carry: Tree, row: tuple[Array, Array]) -> tuple[Tree, Array]:
            features, first = row
            return cell(
                jax.tree.map(lambda old: jnp.where(first[:, None], 0, old), carry), features
            )

        unroll = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        return unroll(
            nn.OptimizedLSTMCell(self.size, gate_fn=_mostly_open), carry, (features, first)
        )
