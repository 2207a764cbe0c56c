"""A memory that attends over a window of the past, as Transformer-XL does (Dai et al., 2019).

Each layer keeps its latest inputs. Normalising inside the residual branch is the "identity map
reordering" of Parisotto et al. (2020).
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from playfield.networks.settings import ATTENTION_HEADS, NetworkSettings
from playfield.timestep import Array, Past

CHUNK = 128  # rows that attend at once, so that a long rollout's cost is not quadratic


class Block(nn.Module):
    window: int

    @nn.compact
    def __call__(self, rows: Array, reach: Array) -> Array:
        """[B, window + T, F] -> [B, T, F]. `reach` [B, T] is how far back each row may look."""
        (batch, length), size = reach.shape, rows.shape[-1]
        normed = nn.LayerNorm()(rows)
        queries, keys, values = (
            nn.DenseGeneral((ATTENTION_HEADS, size // ATTENTION_HEADS), name=name)(inputs)
            for name, inputs in [("query", normed[:, -length:]), ("key", normed), ("value", normed)]
        )
        by_age = self.param(
            "bias_by_age", nn.initializers.zeros, (ATTENTION_HEADS, self.window + 1)
        )

        def attend(start: int) -> Array:
            stop = min(start + CHUNK, length)
            seen = slice(start, stop + self.window)
            age = np.arange(start, stop)[:, None] + self.window - np.arange(start, seen.stop)
            return nn.dot_product_attention(
                queries[:, start:stop],
                keys[:, seen],
                values[:, seen],
                bias=by_age[:, age.clip(0, self.window)],
                mask=(age >= 0) & (age <= reach[:, None, start:stop, None]),
            )

        attended = jnp.concatenate([attend(start) for start in range(0, length, CHUNK)], 1)
        rows = rows[:, -length:] + nn.Dense(size, name="out")(attended.reshape(batch, length, -1))
        hidden = nn.relu(nn.Dense(2 * size)(nn.LayerNorm()(rows)))
        return rows + nn.Dense(size)(hidden)


class Transformer(nn.Module):
    settings: NetworkSettings

    @nn.nowrap
    def blank(self, batch: int) -> tuple[Past, ...]:
        shape = batch, self.settings.memory_window, self.settings.memory_size
        layers = range(self.settings.memory_depth)
        return tuple(Past(jnp.zeros(shape), jnp.zeros(batch, jnp.int32)) for _ in layers)

    @nn.compact
    def __call__(
        self, pasts: tuple[Past, ...], features: Array, first: Array
    ) -> tuple[tuple[Past, ...], Array]:
        """Takes `features` [T, B, F] and `first` [T, B], all rows at once."""
        window, time = self.settings.memory_window, jnp.arange(len(first))[:, None]
        began = jax.lax.cummax(jnp.where(first, time, -pasts[0].count))
        reach = jnp.minimum(time - began, window).T
        count = jnp.minimum(reach[:, -1] + 1, window)

        rows, kept = nn.Dense(self.settings.memory_size)(features).swapaxes(0, 1), []
        for past in pasts:
            rows = jnp.concatenate([past.rows, rows], 1)
            kept.append(Past(rows[:, -window:], count))
            rows = Block(window)(rows, reach)
        return tuple(kept), nn.LayerNorm()(rows).swapaxes(0, 1)
