"""Memory carries features from step to step, and forgets them when an episode starts."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from playfield.timestep import Array, Tree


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
        return unroll(nn.OptimizedLSTMCell(self.size), carry, (features, first))
