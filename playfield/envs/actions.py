"""From an agent's actions to an env's own, and from the env's masks to an agent's."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from playfield.envs import nesting
from playfield.errors import UsageError
from playfield.timestep import Array, TimeStep


class Actions:
    """`Spec` describes the agent's side."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        leaves: list[Any] = []
        for path, leaf in nesting.leaves(space, "action"):
            if not isinstance(leaf, nesting.Countable | spaces.Box):
                raise UsageError(
                    f"{nesting.label('action', path)} is a {nesting.kind_of(leaf)}, which no agent "
                    "gives. Use Box, Discrete, MultiDiscrete or MultiBinary, alone or in a Dict or "
                    "Tuple, or convert it with gymnasium.wrappers.TransformAction."
                )
            leaves.append(leaf)
        countable = [leaf for leaf in leaves if not isinstance(leaf, spaces.Box)]
        self.choices = [count for leaf in countable for count in nesting.ranges(leaf)[1].tolist()]
        nesting.check_values(self.choices, "action")

        self._decoders: list[_Choices | _Amounts] = []
        choice, amount = 0, len(self.choices)
        for leaf in leaves:
            if isinstance(leaf, spaces.Box):
                self._decoders.append(_Amounts(leaf, amount))
                amount = self._decoders[-1].columns.stop
            else:
                self._decoders.append(_Choices(leaf, choice))
                choice = self._decoders[-1].columns.stop
        self.amounts = amount - len(self.choices)
        self.is_bounded = all(d.is_bounded for d in self._decoders if isinstance(d, _Amounts))
        if not amount:
            raise UsageError(f"the action space {space} is empty.")
        self._mask_starts = np.cumsum([0, *self.choices])

    def decode(self, actions: np.ndarray) -> Sequence[Any]:
        """A batch of an agent's actions -> legal actions for `env.step`."""
        if isinstance(self.space, spaces.Discrete):
            return (actions + self.space.start).tolist()
        table = actions.reshape(len(actions), -1)
        by_leaf = [decoder(table[:, decoder.columns]) for decoder in self._decoders]
        return [nesting.build(self.space, iter(row).__next__) for row in zip(*by_leaf, strict=True)]

    def decode_traced(self, action: Array) -> Any:
        """One action, inside compiled code."""
        table = action.reshape(1, -1)
        leaves = (decoder.values(table[:, decoder.columns])[0] for decoder in self._decoders)
        return nesting.build(self.space, leaves.__next__)

    def allows_some(self, legal: Array) -> Array:
        """Whether each choice has a legal value, over any leading axes."""
        so_far = legal.cumsum(-1)[..., self._mask_starts[1:] - 1]
        return (so_far[..., 0] > 0) & (so_far[..., 1:] > so_far[..., :-1]).all(-1)

    def legal(self, mask: Any) -> np.ndarray:
        """A flag for each value of each choice. Raises ValueError if the mask does not fit."""
        try:
            flags = _joined(self.space, mask)
        except LookupError, TypeError, ValueError:
            raise ValueError(f"the action mask {mask!r:.200} does not fit {self.space}") from None
        legal = flags == 1
        if len(flags) != self._mask_starts[-1] or not (legal | (flags == 0)).all():
            raise ValueError(
                f"the action mask is {mask!r:.200}, but must have a 1 (legal) or a 0 for each of "
                f"the {self._mask_starts[-1]} values of {self.space}"
            )
        if not self.allows_some(legal):
            raise ValueError("the action mask allows no action, but the episode has not terminated")
        return legal

    def random(self, rng: np.random.Generator, timestep: TimeStep) -> np.ndarray:
        """A batch of an agent's actions, drawn uniformly from those that are legal."""
        count = len(timestep.first)
        weights = 1 + rng.random((count, self._mask_starts[-1]))
        if timestep.legal is not None:
            weights *= timestep.legal
        ends = itertools.pairwise(self._mask_starts)
        indices = [weights[:, start:stop].argmax(1) for start, stop in ends]
        if len(indices) == 1 and not self.amounts:
            return indices[0].astype(np.int32)
        amounts = rng.uniform(-1, 1, (count, self.amounts))
        return np.column_stack([*indices, amounts]).astype(np.float32)


class _Choices:
    def __init__(self, space: nesting.Countable, column: int) -> None:
        self._space, self._starts = space, nesting.ranges(space)[0]
        self.columns = slice(column, column + len(self._starts))

    def values(self, indices: Array) -> Array:
        return (indices.astype(int) + self._starts).reshape(-1, *self._space.shape or ())

    def __call__(self, indices: np.ndarray) -> Any:
        values = self.values(indices)
        is_scalar = isinstance(self._space, spaces.Discrete)
        return values.tolist() if is_scalar else values.astype(self._space.dtype)


class _Amounts:
    def __init__(self, space: spaces.Box, column: int) -> None:
        self._space, self.columns = space, slice(column, column + space.low.size)
        low, high = space.low.astype(np.float64), space.high.astype(np.float64)
        # A dtype's largest value is a common way to write that there is no bound.
        bounded = high / 2 - low / 2 < (1e30 if space.low.dtype.kind == "f" else 2**14 - 1)
        self.is_bounded = bool(bounded.all())
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        self._centre, self._radius = low / 2 + high / 2, high / 2 - low / 2

    def values(self, amounts: Array) -> Array:
        space = self._space
        values = self._centre + self._radius * amounts.reshape(-1, *space.shape)
        if space.low.dtype.kind != "f":
            return values.round().clip(space.low, space.high).astype(int)
        return values.clip(space.low, space.high)

    def __call__(self, amounts: np.ndarray) -> Any:
        values = self.values(amounts).astype(self._space.dtype)
        return values if self._space.shape else [np.asarray(value) for value in values]


def _joined(space: Any, mask: Any) -> np.ndarray:
    """Takes one flat array, or one for each choice, nested as the actions are."""
    if isinstance(mask, Mapping):
        parts = [(part, mask.get(key)) for key, part in space.items()]
    elif isinstance(mask, list | tuple) and any(map(_is_nested, mask[:1])):
        inner = space if isinstance(space, spaces.Tuple) else [None] * len(mask)
        parts = list(zip(inner, mask, strict=True))
    else:
        return np.asarray(mask, np.float32).ravel()
    return np.concatenate([_joined(*part) for part in parts if not isinstance(part[0], spaces.Box)])


def _is_nested(entry: Any) -> bool:
    return entry is None or isinstance(entry, Mapping | list | tuple) or np.ndim(entry) > 0
