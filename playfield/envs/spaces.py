"""The boundary between an env's own spaces and the arrays that networks take and give."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from playfield.errors import UsageError
from playfield.timestep import Spec

SMALLEST_IMAGE = 36  # the Nature CNN's kernels leave nothing of a smaller one


class Spaces:
    """Converts observations and actions, alike for training, evaluation and `Policy`."""

    def __init__(self, observation: spaces.Space, action: spaces.Space, frame_stack: int) -> None:
        self.observation, self.action = observation, action
        self.as_data = {
            "observation": _to_data(observation),
            "action": _to_data(action),
            "frame_stack": frame_stack,
        }
        self._channels_first = False
        shape: tuple[int, ...] = (spaces.flatdim(observation),)
        dtype = "float32"
        if isinstance(observation, spaces.Box) and len(observation.shape) in (2, 3):
            image = (*observation.shape, 1)[:3]
            channels_first = image[0] < image[2]
            image = (*image[1:], image[0]) if channels_first else image
            if min(image[:2]) >= SMALLEST_IMAGE:
                shape, self._channels_first = image, channels_first
                dtype = "uint8" if observation.dtype == np.uint8 else dtype

        if isinstance(action, spaces.Discrete):
            self.spec = Spec(shape, dtype, frame_stack, True, int(action.n))
        elif isinstance(action, spaces.Box) and np.issubdtype(action.low.dtype, np.floating):
            self.spec = Spec(shape, dtype, frame_stack, False, action.low.size)
            bounded = action.bounded_below & action.bounded_above
            low, high = np.where(bounded, action.low, -1), np.where(bounded, action.high, 1)
            self._centre, self._radius = low / 2 + high / 2, high / 2 - low / 2
        else:
            raise UsageError(
                f"the env's action space is {action}, but agents take a Discrete or a Box of "
                "floats. Convert it with gymnasium.wrappers.TransformAction."
            )

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Spaces":
        return cls(_from_data(data["observation"]), _from_data(data["action"]), data["frame_stack"])

    def encode(self, observation: Any) -> np.ndarray:
        """One observation as the env gives it -> an array of `spec.obs_shape`."""
        if not isinstance(self.observation, spaces.Box):
            return np.asarray(_flatten(self.observation, observation), np.float32)
        array = np.asarray(observation, self.spec.obs_dtype)
        _check_shape(self.observation, array.shape, "observation")
        if self._channels_first:
            array = np.moveaxis(array, 0, -1)
        return array.reshape(self.spec.obs_shape)

    def decode(self, actions: np.ndarray) -> Any:
        """A batch of an agent's actions -> a sequence of legal actions for `env.step`."""
        space = self.action
        if isinstance(space, spaces.Discrete):
            return (actions + space.start).tolist()
        assert isinstance(space, spaces.Box)
        scaled = self._centre + self._radius * actions.reshape(-1, *space.shape)
        return scaled.astype(space.dtype).clip(space.low, space.high)


def _flatten(space: spaces.Space, value: Any, path: str = "observation") -> Any:
    """Gymnasium's `flatten`, which alone would let a negative index choose the wrong one-hot."""
    if isinstance(space, spaces.Tuple) and len(value) != len(space):
        raise ValueError(f"{path} has {len(value)} parts, not {len(space)}")
    if isinstance(space, spaces.Dict | spaces.Tuple):
        flat = []
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            try:
                flat.append(_flatten(part, value[key], f"{path}[{key!r}]"))
            except LookupError:
                raise ValueError(f"{path}[{key!r}] is missing") from None
        return np.concatenate(flat)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        value = np.asarray(value, space.dtype)
        if not space.contains(value):
            raise ValueError(f"{path} is {value}, which is not in {space}")
    else:
        _check_shape(space, np.shape(value), path)
    return spaces.flatten(space, value)


def _check_shape(space: spaces.Space, shape: tuple[int, ...], path: str) -> None:
    """A lone number will do for an array of one."""
    if shape != space.shape and not math.prod(shape) == spaces.flatdim(space) == 1:
        raise ValueError(f"{path} has the shape {shape}, not {space.shape}")


def _to_data(space: spaces.Space) -> dict[str, Any]:
    """A space as plain data, so that a saved policy needs neither a pickle nor the env."""
    match space:
        case spaces.Box():
            # A uniform bound is kept as one number, since images have many elements.
            low, high = (
                bound.flat[0].item() if (bound == bound.flat[0]).all() else bound.tolist()
                for bound in (space.low, space.high)
            )
            return {"Box": [low, high, space.shape, str(space.dtype)]}
        case spaces.Discrete():
            return {"Discrete": [int(space.n), int(space.start)]}
        case spaces.MultiDiscrete():
            return {"MultiDiscrete": [space.nvec.tolist(), space.start.tolist()]}
        case spaces.MultiBinary():
            return {"MultiBinary": space.shape}
        case spaces.Tuple():
            return {"Tuple": [_to_data(part) for part in space]}
        case spaces.Dict():
            return {"Dict": [[key, _to_data(part)] for key, part in space.items()]}
    raise UsageError(
        f"the env has the space {space!r}, which no network takes. Use Gymnasium's Box, "
        "Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
    )


def _from_data(data: dict[str, Any]) -> spaces.Space:
    match data:
        case {"Box": [low, high, shape, dtype]}:
            return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)
        case {"Discrete": [n, start]}:
            return spaces.Discrete(n, start=start)
        case {"MultiDiscrete": [nvec, start]}:
            return spaces.MultiDiscrete(nvec, start=start)
        case {"MultiBinary": shape}:
            return spaces.MultiBinary(shape)
        case {"Tuple": parts}:
            return spaces.Tuple(map(_from_data, parts))
        case {"Dict": parts}:
            return spaces.Dict([(key, _from_data(part)) for key, part in parts])
    raise ValueError(f"not a space: {data}")
