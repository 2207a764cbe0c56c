"""From an env's own observations to the few arrays that a network takes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from playfield.envs import nesting
from playfield.envs.images import ImageFormat
from playfield.envs.settings import EnvSettings
from playfield.errors import UsageError


@dataclass(frozen=True)
class Part:
    """A leaf of the observation, and its place in the array called `name`."""

    path: nesting.Path
    shape: tuple[int, ...]
    name: str
    columns: slice

    @property
    def label(self) -> str:
        return nesting.label("observation", self.path)

    def convert(self, array: np.ndarray) -> np.ndarray:
        """Takes JAX's arrays too."""
        return array.ravel()

    def check(self, array: np.ndarray) -> None:
        """Raises ValueError if converting would hide a wrong value."""


@dataclass(frozen=True)
class Categories(Part):
    space: spaces.Space
    starts: np.ndarray
    counts: np.ndarray

    def convert(self, array: np.ndarray) -> np.ndarray:
        return array.ravel() - self.starts

    def check(self, array: np.ndarray) -> None:
        # An index out of range would silently be a one-hot of zeros.
        indices = self.convert(array)
        if not ((indices >= 0) & (indices < self.counts) & (indices % 1 == 0)).all():
            raise ValueError(f"{self.label} is {array}, which is not in {self.space}")


@dataclass(frozen=True)
class Pixels(Part):
    format: ImageFormat

    def convert(self, array: np.ndarray) -> np.ndarray:
        return self.format.convert(array.astype(self.format.image.dtype, copy=False))

    def check(self, array: np.ndarray) -> None:
        dtype = self.format.image.dtype
        if dtype == "uint8" != array.dtype and (array != array.round().clip(0, 255)).any():
            raise ValueError(
                f"{self.label} holds {array.dtype} values that are not whole numbers from 0 to "
                "255. Return uint8, or declare the Box with dtype=np.float32"
            )


class Observations:
    """Each image stays an array of its own. All other numbers share one, as do all categories."""

    def __init__(self, space: spaces.Space, settings: EnvSettings) -> None:
        self.space = space
        self.parts: list[Part] = []
        self.images: list[Pixels] = []
        self.numbers = 0
        self.categories: list[int] = []
        self.left_out: list[str] = []
        for path, leaf in nesting.leaves(space, "observation"):
            self._add(path, leaf, settings)
        nesting.check_values(self.categories, "observation")
        if not self.parts:
            raise UsageError(
                f"no network takes any part of the observation space {space}. Give it a Box, "
                "Discrete, MultiDiscrete or MultiBinary, alone or in a Dict or Tuple."
            )
        if settings.resize and not self.images:
            raise UsageError(f"--env.resize needs an image, and {space} has none.")
        if settings.greyscale and not any(part.format.greyscale for part in self.images):
            raise UsageError(f"--env.greyscale needs an image of 3 channels; {space} has none.")

    def write(self, observation: Any, batch: dict[str, np.ndarray], index: int) -> None:
        """Copies one observation into a batch. Raises ValueError if it does not fit."""
        for part in self.parts:
            value = observation
            if part.path:
                value = nesting.pick(self.space, observation, part.path, "observation")
            try:
                array = np.asarray(value)
            except (TypeError, ValueError, RuntimeError) as error:
                raise ValueError(f"{part.label} is not an array of numbers ({error})") from None
            if array.dtype.kind not in "fiub":
                array = _as_numbers(array, part)
            # A lone number will do for an array of one.
            if array.shape != part.shape and not array.size == math.prod(part.shape) == 1:
                raise ValueError(f"{part.label} has the shape {array.shape}, not {part.shape}")
            part.check(array)
            batch[part.name][index, part.columns] = part.convert(array)

    def not_finite(self, batch: dict[str, np.ndarray]) -> tuple[int, str] | None:
        """The first row that holds NaN or infinity, and a sentence that names the part."""
        for name, array in batch.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                index, column = np.argwhere(~np.isfinite(array))[0, :2].tolist()
                parts = [part for part in self.parts if part.name == name]
                part = next(part for part in parts if column < (part.columns.stop or math.inf))
                return index, f"{part.label} holds NaN or infinity"
        return None

    def _add(self, path: nesting.Path, leaf: spaces.Space, settings: EnvSettings) -> None:
        if isinstance(leaf, nesting.Countable):
            starts, counts = nesting.ranges(leaf)
            columns = slice(len(self.categories), len(self.categories) + len(counts))
            self.categories += counts.tolist()
            shape = leaf.shape or ()
            self.parts.append(Categories(path, shape, "categories", columns, leaf, starts, counts))
        elif not isinstance(leaf, spaces.Box) or not leaf.low.size:
            self.left_out.append(f"{nesting.label('observation', path)} ({nesting.kind_of(leaf)})")
        elif image := ImageFormat.of(leaf, settings):
            name = f"image_{len(self.images)}"
            self.images.append(Pixels(path, leaf.shape, name, slice(None), image))
            self.parts.append(self.images[-1])
        else:
            columns = slice(self.numbers, self.numbers + leaf.low.size)
            self.numbers = columns.stop
            self.parts.append(Part(path, leaf.shape, "numbers", columns))


def _as_numbers(array: np.ndarray, part: Part) -> np.ndarray:
    """A table's row, for one, often comes as an array of objects."""
    for element in array.flat:
        if isinstance(element, str | bytes) or not hasattr(element, "__float__"):
            raise ValueError(f"{part.label} holds {element!r:.80}, which is not a number")
    return array.astype(np.float64)
