"""Where replay keeps its frames. Both kinds are used from inside compiled code."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from playfield.timestep import Array


class DeviceStorage:
    """Frames are an array in the replay state, which donation updates in place."""

    def create(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return jnp.zeros(shape, dtype)

    def write(self, stored: Array, times: Array, frames: Array) -> Array:
        return stored.at[times].set(frames, unique_indices=True)

    def read(self, stored: Array, times: Array, envs: Array) -> Array:
        # Two indices, because a flat one overflows int32 at 300,000 Atari frames.
        return stored[times, envs]


class HostStorage:
    """Frames stay in a NumPy array, for replay that outgrows a GPU's memory."""

    def create(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._frames = np.zeros(shape, dtype)

    def write(self, stored: None, times: Array, frames: Array) -> None:
        def put(times: Array, frames: Array) -> None:
            self._frames[np.asarray(times)] = np.asarray(frames)

        io_callback(put, None, times, frames, ordered=True)

    def read(self, stored: None, times: Array, envs: Array) -> Array:
        def take(times: Array, envs: Array) -> np.ndarray:
            return self._frames[np.asarray(times), np.asarray(envs)]

        result = jax.ShapeDtypeStruct(times.shape + self._frames.shape[2:], self._frames.dtype)
        return io_callback(take, result, times, envs, ordered=True)
