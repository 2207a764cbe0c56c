"""Which arrays are images, and how they become height x width x channels."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from playfield.envs.settings import EnvSettings
from playfield.timestep import Array, Image

SMALLEST_SIDE = 5  # of an image with channels, such as a grid world's view
SMALLEST_PLAIN_SIDE = 20  # of one without: a smaller 2-D array is more likely a table
LUMA = np.array([299, 587, 114], np.float32)  # ITU-R BT.601


@dataclass(frozen=True)
class ImageFormat:
    frames: tuple[int, int, int, int]  # the source, as frames, height, width and channels
    channels_first: bool
    greyscale: bool
    image: Image

    @classmethod
    def of(cls, space: spaces.Box, settings: EnvSettings) -> ImageFormat | None:
        """None if the space is not an image."""
        shape, layout = space.shape, settings.image_layout
        if layout == "flat" or not 2 <= len(shape) <= 4:
            return None
        sides: tuple[int, ...]
        if len(shape) == 2:
            channels_first, sides, smallest = False, (*shape, 1), SMALLEST_PLAIN_SIDE
        else:
            channels_first = layout == "channels-first" or (
                layout == "auto" and _starts_with_channels(*shape[-3:])
            )
            sides = (*shape[-2:], shape[-3]) if channels_first else shape[-3:]
            smallest = SMALLEST_SIDE
        height, width, channels = sides
        if layout == "auto" and min(height, width) < smallest:
            return None

        count = math.prod(shape[:-3])
        greyscale = settings.greyscale and channels == 3
        depth = count * (1 if greyscale else channels)
        span = float(space.high.max()) - float(space.low.min())
        image = Image(
            (settings.resize or height, settings.resize or width, depth),
            "uint8" if space.dtype in (np.uint8, np.bool_) else "float32",
            span if 0 < span <= 255 else 1.0,  # wider bounds say little of the values
        )
        return cls((count, height, width, channels), channels_first, greyscale, image)

    def convert(self, array: Array) -> Array:
        """Keeps the dtype. Frames that the env has stacked go side by side as channels.

        It can be traced, and its sums of bytes are exact, so an exported policy sees the same.
        """
        dtype = array.dtype
        if self.channels_first:
            array = array.swapaxes(-3, -2).swapaxes(-2, -1)
        array = array.reshape(self.frames).transpose(1, 2, 0, 3)
        if self.greyscale:
            array = _rounded(array.astype(np.float32) @ LUMA / LUMA.sum(), dtype)
        array = array.reshape(*array.shape[:2], -1)
        if array.shape == self.image.shape:
            return array
        (rows, in_row), (columns, in_column) = map(
            _boxes, array.shape[:2], self.image.shape[:2], strict=True
        )
        array = (array.take(rows, 0) * in_row[..., None, None]).sum(0)
        array = (array.take(columns, 1) * in_column[..., None]).sum(1)
        return _rounded(array / np.outer(in_row.sum(0), in_column.sum(0))[..., None], dtype)

    def __str__(self) -> str:
        text = "channels first" if self.channels_first else "channels last"
        return f"{text}, as {'x'.join(map(str, self.image.shape))}"


@functools.cache
def _boxes(before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
    """[most, after]: the old pixels that each new one averages, and a 1 for each that counts."""
    edges = np.floor(np.arange(after + 1) * before / after + 0.5).astype(int)
    counts = np.diff(edges)
    # A new pixel that holds no old one's centre takes the one under its own.
    starts = np.where(counts, edges[:-1], (np.arange(after) + 0.5) * before // after).astype(int)
    offsets = np.arange(counts.max())[:, None]
    is_inside = offsets < counts.clip(1)
    return starts + offsets * is_inside, is_inside.astype(np.float32)


def _rounded(array: Array, dtype: np.dtype) -> Array:
    return (array.round() if dtype == np.uint8 else array).astype(dtype)


def _starts_with_channels(first: int, middle: int, last: int) -> bool:
    """Two equal sides are a square's. Otherwise the channels are at the shorter end."""
    if (first == middle) != (middle == last):
        return middle == last
    return first < last
