"""Which arrays are images, and how they become height x width x channels."""

import math
from dataclasses import dataclass

import numpy as np
import PIL.Image
from gymnasium import spaces

from playfield.envs.settings import EnvSettings
from playfield.timestep import Image

SMALLEST_SIDE = 5  # of an image with channels, such as a grid world's view
SMALLEST_PLAIN_SIDE = 20  # of one without: a smaller 2-D array is more likely a table
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601


@dataclass(frozen=True)
class ImageFormat:
    frames: tuple[int, int, int, int]  # the source, as frames, height, width and channels
    channels_first: bool
    greyscale: bool
    image: Image

    @classmethod
    def of(cls, space: spaces.Box, settings: EnvSettings) -> "ImageFormat | None":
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

    def convert(self, array: np.ndarray) -> np.ndarray:
        """Keeps the dtype. Frames that the env has stacked go side by side as channels."""
        dtype = array.dtype
        if self.channels_first:
            array = np.moveaxis(array, -3, -1)
        array = array.reshape(self.frames).transpose(1, 2, 0, 3)
        if self.greyscale:
            array = array @ LUMA
            array = (array.round() if dtype == np.uint8 else array).astype(dtype)
        array = array.reshape(*array.shape[:2], -1)
        height, width, _ = self.image.shape
        if array.shape[:2] == (height, width):
            return array
        planes = (PIL.Image.fromarray(plane) for plane in np.moveaxis(array, -1, 0))
        averaging = PIL.Image.Resampling.BOX
        return np.stack([np.asarray(p.resize((width, height), averaging)) for p in planes], -1)

    def __str__(self) -> str:
        text = "channels first" if self.channels_first else "channels last"
        return f"{text}, as {'x'.join(map(str, self.image.shape))}"


def _starts_with_channels(first: int, middle: int, last: int) -> bool:
    """Two equal sides are a square's. Otherwise the channels are at the shorter end."""
    if (first == middle) != (middle == last):
        return middle == last
    return first < last
