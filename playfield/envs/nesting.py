"""Nested spaces: their leaves, and their form as plain data."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from playfield.errors import UsageError

type Path = tuple[Any, ...]  # the keys and indices that lead to a leaf
Countable = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary

DEEPEST = 32
MOST_VALUES = 1_000_000  # of all discrete parts together, each of which is a unit in the network


class Unsupported(spaces.Space):
    """Stands in a saved policy for a space that no network takes."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def __repr__(self) -> str:
        return self.kind


def kind_of(space: spaces.Space) -> str:
    return space.kind if isinstance(space, Unsupported) else type(space).__name__


def label(root: str, path: Path) -> str:
    """observation['arm'][0]"""
    return root + "".join(f"[{key!r}]" for key in path)


def leaves(space: Any, root: str, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    if len(path) > DEEPEST:
        raise UsageError(f"the {root} space is nested more than {DEEPEST} deep. Flatten it.")
    if not isinstance(space, spaces.Space):
        raise UsageError(
            f"the space of {label(root, path)} is a {type(space).__module__}."
            f"{type(space).__name__}, and not one of Gymnasium's. Build it from gymnasium.spaces; "
            "for an old Gym env, write `import gymnasium as gym`."
        )
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, root, (*path, key))
    else:
        yield path, space


def pick(space: Any, value: Any, path: Path, root: str) -> Any:
    """The leaf of `value` at `path`. Raises ValueError if it is not there."""
    for depth, key in enumerate(path):
        try:
            if isinstance(space, spaces.Tuple) and len(value) != len(space):
                where = label(root, path[:depth])
                raise ValueError(f"{where} has {len(value)} parts, not {len(space)}")
            space, value = space[key], value[key]
        except LookupError, TypeError:
            raise ValueError(f"{label(root, path[: depth + 1])} is missing") from None
    return value


def build(space: spaces.Space, next_leaf: Callable[[], Any]) -> Any:
    """A value of `space`, from its leaves in order."""
    if isinstance(space, spaces.Dict):
        return {key: build(part, next_leaf) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(build(part, next_leaf) for part in space)
    return next_leaf()


def ranges(space: Countable) -> tuple[np.ndarray, np.ndarray]:
    """The lowest value of each element, and how many values it has."""
    if isinstance(space, spaces.MultiBinary):
        counts = np.full(space.shape, 2).ravel()
        return 0 * counts, counts
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(space.start).astype(np.int64), np.ravel(sizes).astype(np.int64)


def check_values(counts: list[int], root: str) -> None:
    if sum(counts) > MOST_VALUES:
        raise UsageError(
            f"the {root} space has {sum(counts):,} discrete values, and the limit is "
            f"{MOST_VALUES:,}. Split a large Discrete into a MultiDiscrete, or use a Box."
        )


def to_data(space: spaces.Space) -> dict[str, Any]:
    """A space as plain data, so that a saved policy needs neither a pickle nor the env."""
    match space:
        case spaces.Box():
            # A uniform bound is kept as one number, since images have many elements.
            low, high = (
                bound.flat[0].item() if np.unique(bound).size == 1 else bound.tolist()
                for bound in (space.low, space.high)
            )
            return {"Box": [low, high, space.shape, str(space.dtype)]}
        case spaces.Discrete():
            return {"Discrete": [int(space.n), int(space.start)]}
        case spaces.MultiDiscrete():
            return {"MultiDiscrete": [space.nvec.tolist(), space.start.tolist(), str(space.dtype)]}
        case spaces.MultiBinary():
            return {"MultiBinary": space.shape}
        case spaces.Tuple():
            return {"Tuple": [to_data(part) for part in space]}
        case spaces.Dict():
            if odd := [key for key in space if not isinstance(key, str | int)]:
                raise UsageError(f"a Dict space has the key {odd[0]!r}. Use strings as keys.")
            return {"Dict": [[key, to_data(part)] for key, part in space.items()]}
    return {"Unsupported": kind_of(space)}


def from_data(data: dict[str, Any]) -> spaces.Space:
    match data:
        case {"Box": [low, high, shape, dtype]}:
            return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)
        case {"Discrete": [n, start]}:
            return spaces.Discrete(n, start=start)
        case {"MultiDiscrete": [nvec, start, dtype]}:
            return spaces.MultiDiscrete(nvec, dtype, start=start)
        case {"MultiBinary": shape}:
            return spaces.MultiBinary(shape)
        case {"Tuple": parts}:
            return spaces.Tuple(map(from_data, parts))
        case {"Dict": parts}:
            return spaces.Dict([(key, from_data(part)) for key, part in parts])
        case {"Unsupported": kind}:
            return Unsupported(kind)
    raise ValueError(f"not a space: {data}")
