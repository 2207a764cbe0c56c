"""Where replay keeps its frames. Both kinds are used from inside compiled code."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from playfield.timestep import Array, Tree


class DeviceStorage:
    """Frames are arrays in the replay state, which donation updates in place."""

    def create(self, shapes: Tree) -> Tree:
        return jax.tree.map(jnp.zeros_like, shapes)

    def write(self, stored: Tree, times: Array, frames: Tree) -> Tree:
        return jax.tree.map(
            lambda old, new: old.at[times].set(new, unique_indices=True), stored, frames
        )

    def read(self, stored: Tree, times: Array, envs: Array) -> Tree:
        # Two indices, because a flat one overflows int32 at 300,000 Atari frames.
        return jax.tree.map(lambda part: part[times, envs], stored)


class HostStorage:
    """Frames stay in NumPy arrays, for replay that outgrows a GPU's memory.

    The replay state holds a number that passes through each write, so that reads wait for it.
    JAX's own ordered callbacks crash the GPU compiler of JAX 0.11.
    """

    def create(self, shapes: Tree) -> Array:
        self.frames = {name: np.zeros(like.shape, like.dtype) for name, like in shapes.items()}
        return jnp.int32(0)

    def write(self, stored: Array, times: Array, frames: Tree) -> Array:
        def put(stored: Array, times: Array, frames: Tree) -> Array:
            for name, part in self.frames.items():
                part[np.asarray(times)] = np.asarray(frames[name])
            return stored

        return io_callback(put, jax.ShapeDtypeStruct((), jnp.int32), stored, times, frames)

    def read(self, stored: Array, times: Array, envs: Array) -> Tree:
        def take(stored: Array, times: Array, envs: Array) -> Tree:
            return jax.tree.map(lambda part: part[np.asarray(times), np.asarray(envs)], self.frames)

        shapes = {
            name: jax.ShapeDtypeStruct(times.shape + part.shape[2:], part.dtype)
            for name, part in self.frames.items()
        }
        return io_callback(take, shapes, stored, times, envs)
