"""Data parallelism: each device runs the trunks on its share of a batch.

All that is cheap, from the heads to the optimiser, sees the whole batch. So no agent knows of
devices, and their number changes a result only by rounding.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from playfield.timestep import Tree


def shared_out(trunks: Callable[..., Tree], mesh: Mesh, is_acting: bool) -> Callable[..., Tree]:
    """`trunks` takes a network, parameters, a memory [B, ...] and rows [T, B, ...].

    An actor's batch is split already, as its envs are, and stays so.
    """
    whole, by_batch, by_column = (
        PartitionSpec(),
        PartitionSpec(mesh.axis_names),
        PartitionSpec(None, mesh.axis_names),
    )
    # The gradient of this sums over the devices.
    on_each = jax.shard_map(
        trunks,
        mesh=mesh,
        in_specs=(whole, whole, by_batch, by_column),
        out_specs=(by_batch, by_column),
        check_vma=False,
    )

    def everywhere(tree: Tree) -> Tree:
        """Left alone, the split would spread to the loss, and each mean there need an exchange."""
        return (
            tree
            if is_acting
            else jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, whole))
        )

    def call(network: Tree, params: Tree, memory: Tree, rows: Tree) -> Tree:
        count = jax.tree.leaves(rows)[0].shape[1]
        inputs = everywhere(_resized(memory, rows, count + -count % mesh.size))
        memory, features = on_each(network, params, *inputs)
        return _resized(memory, everywhere(features), count)

    return call


def _resized(memory: Tree, rows: Tree, count: int) -> tuple[Tree, Tree]:
    """Cuts the batch short, or repeats its last column."""

    def along(axis: int, tree: Tree) -> Tree:
        if all(leaf.shape[axis] == count for leaf in jax.tree.leaves(tree)):
            return tree
        return jax.tree.map(lambda leaf: leaf.take(jnp.arange(count), axis, mode="clip"), tree)

    return along(0, memory), along(1, rows)
