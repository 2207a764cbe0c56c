"""Draws indices in proportion to their weights, from a tree of sums.

Each node has many children, so a million leaves take a few array operations. A sum is always
worked out anew from its children, so rounding errors never build up.
"""

import jax
import jax.numpy as jnp
import numpy as np

from playfield.timestep import Array

CHILDREN = 32
type SumTree = tuple[Array, ...]  # levels of [nodes, CHILDREN], from the leaves up


def empty(size: int) -> SumTree:
    nodes = -(-size // CHILDREN)
    return (jnp.zeros((nodes, CHILDREN)), *(empty(nodes) if nodes > 1 else ()))


def updated(tree: SumTree, indices: Array, weights: Array) -> SumTree:
    """Where an index is repeated, its largest weight holds, on any device."""
    leaves, *above = tree
    place = jnp.divmod(indices, CHILDREN)
    levels = [leaves.at[place].set(0).at[place].max(weights)]
    for level in above:
        sums, place = levels[-1][place[0]].sum(-1), jnp.divmod(place[0], CHILDREN)
        levels.append(level.at[place].set(sums))
    return tuple(levels)


def draw(tree: SumTree, key: Array, count: int) -> tuple[Array, Array]:
    """Indices and their weights. One of weight 0 is drawn only if there is no other."""
    indices = jnp.zeros(count, jnp.int32)
    # A new number for each level: one float32 cannot tell millions of leaves apart.
    for level, uniform in zip(
        tree[::-1], jax.random.uniform(key, (len(tree), count, 1)), strict=True
    ):
        weights = level[indices]
        # The sum of the children before each.
        before = jnp.dot(weights, np.tri(CHILDREN, k=-1, dtype=np.float32).T, precision="highest")
        reached = (weights > 0) & (before <= uniform * (before + weights)[:, -1:])
        indices = indices * CHILDREN + (reached * np.arange(CHILDREN)).max(-1)
    return indices, tree[0][jnp.divmod(indices, CHILDREN)]
