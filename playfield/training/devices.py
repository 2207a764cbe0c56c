"""Where a run's arrays live: replay is split over the devices by env, and all else is copied."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from playfield.errors import UsageError
from playfield.replay.ring import RingState
from playfield.timestep import Array, Tree


def devices_here(wanted: int | None) -> int:
    if wanted and wanted > jax.local_device_count():
        raise UsageError(f"--devices is {wanted}, but this machine has {jax.local_device_count()}.")
    return wanted or jax.local_device_count()


class Devices:
    """With one device, every method leaves its argument as it is."""

    def __init__(self, wanted: int | None, num_envs: int) -> None:
        self.per_host = devices_here(wanted)
        chosen = [
            device
            for host in range(jax.process_count())
            for device in jax.local_devices(host)[: self.per_host]
        ]
        self.count = len(chosen)
        self.mesh = Mesh(np.array(chosen), ("envs",)) if self.count > 1 else None
        if num_envs % self.count:
            raise UsageError(
                f"--env.num-envs is {num_envs}, which {self.count} devices cannot share evenly. "
                f"Use --env.num-envs {num_envs + -num_envs % self.count}"
                + ", or fewer --devices" * (self.per_host > 1)
                + "."
            )

    def spread(self, tree: Tree, axis: int | None = None) -> Tree:
        """From this host's arrays: split along an axis of envs or, with none, all alike."""
        if self.mesh is None:
            return tree
        sharding = self._sharding(axis)
        return jax.tree.map(lambda leaf: from_own_part(sharding, leaf), tree)

    def constrained(self, tree: Tree, axis: int | None = None) -> Tree:
        """Inside compiled code: split along `axis`. Without one, only replay is split."""
        if self.mesh is None:
            return tree

        def placed(node: Tree) -> Tree:
            if not isinstance(node, RingState):
                return jax.lax.with_sharding_constraint(node, self._sharding(axis))
            return RingState(*self.constrained(node[:2], axis=1), *self.constrained(node[2:]))

        return jax.tree.map(placed, tree, is_leaf=lambda node: isinstance(node, RingState))

    def gathered(self, rows: Tree) -> Tree:
        """Inside compiled code: all envs' [T, B, ...] rows, on every device."""
        if self.mesh is None:
            return rows

        def whole(leaf: Array) -> Array:
            # With the envs first and the rest flat, a CPU copies blocks and not single bytes.
            by_env = self.constrained(leaf.reshape(*leaf.shape[:2], -1).swapaxes(0, 1), axis=0)
            return self.constrained(by_env).swapaxes(0, 1).reshape(leaf.shape)

        return jax.tree.map(whole, rows)

    def local_copy(self, tree: Tree) -> Tree:
        """Of arrays that are the same everywhere, the copy on this host's first device."""
        if self.mesh is None:
            return tree
        return jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)

    def _sharding(self, axis: int | None) -> NamedSharding:
        assert self.mesh is not None
        return NamedSharding(
            self.mesh, PartitionSpec(*[] if axis is None else [None] * axis + ["envs"])
        )


def own_part(array: Array) -> Array:
    """What this host holds of an array, which may be split along its axis 1."""
    if not isinstance(array, jax.Array) or array.is_fully_addressable:
        return array
    if array.is_fully_replicated:
        return array.addressable_data(0)
    shards = sorted(array.addressable_shards, key=lambda shard: shard.index[1].start)
    return np.concatenate([shard.data for shard in shards], 1)


def from_own_part(sharding: jax.sharding.Sharding, part: Array) -> Array:
    """A copy, since it may be donated."""
    if len(sharding.device_set) == 1:
        return jax.device_put(part, may_alias=False)
    return jnp.copy(jax.make_array_from_process_local_data(sharding, np.asarray(part)))


def with_envs(shapes: Tree, factor: float) -> Tree:
    """[T, B, ...] shapes, for `factor` times as many envs."""

    def changed(like: Array) -> jax.ShapeDtypeStruct:
        time, envs, *rest = like.shape
        return jax.ShapeDtypeStruct((time, round(envs * factor), *rest), like.dtype)

    return jax.tree.map(changed, shapes)
