"""Checks what each Gymnasium env returns, and gathers it into one row of a batch."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from playfield.envs.spaces import Spaces, mask_in
from playfield.errors import RunError, UsageError
from playfield.timestep import TimeStep
from playfield.usercode import users_code

INFO_DEPTH = 3


class Rows:
    """Call `begin`, then `add_reset` or `add_step` for each env, then `finish`."""

    def __init__(
        self, spaces: Spaces, mask_methods: list[Callable[[], Any] | None], first_index: int = 0
    ) -> None:
        self._spaces, self._mask_methods, self._first_index = spaces, mask_methods, first_index
        self._count = len(mask_methods)
        self._is_masked: bool | None = None  # until the first reset shows
        self.ended = [False] * self._count
        self.lengths = [0] * self._count
        self._earlier_steps = [0] * self._count

    def begin(self) -> None:
        self._obs = self._spaces.blank(self._count)
        self._rewards, self._discounts = [0.0] * self._count, [1.0] * self._count
        self._first = [False] * self._count
        self._legal: dict[int, np.ndarray] = {}
        self.final_infos: list[dict[str, float]] = []

    def add_reset(self, index: int, result: Any) -> None:
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], dict):
            raise UsageError("the env's reset must end with `return observation, {}`.")
        self._earlier_steps[index] += self.lengths[index]
        self._first[index], self.ended[index], self.lengths[index] = True, False, 0
        self._see(index, *result, terminated=False)

    def add_step(self, index: int, result: Any, time_limit: int | None) -> None:
        self.lengths[index] += 1
        try:
            observation, reward, terminated, truncated, info = result
        except TypeError, ValueError:
            raise UsageError(
                "the env's step must end with `return observation, reward, terminated, truncated, "
                "info`. The old Gym API's `done` is `terminated`, or `truncated` at a time limit."
            ) from None
        if type(reward) is not float or not math.isfinite(reward):
            reward = self._number(index, "the reward", reward)
        if type(terminated) is not bool:
            terminated = self._flag(index, "terminated", terminated)
        if type(truncated) is not bool:
            truncated = self._flag(index, "truncated", truncated)
        if not isinstance(info, dict):
            raise RunError(f"{self.place(index)}: info is {info!r:.80}, and not a dict.")
        self._see(index, observation, info, terminated)
        self._rewards[index] = reward
        if terminated or truncated or self.lengths[index] == time_limit:
            self.ended[index], self._discounts[index] = True, 0.0 if terminated else 1.0
            self.final_infos.append(dict(_numbers_in(info)))

    def finish(self) -> TimeStep:
        if problem := self._spaces.observations.not_finite(self._obs):
            raise RunError(f"{self.place(problem[0])}: {problem[1]}.")
        legal = None
        if self._is_masked:  # at a terminal state, where nothing is chosen, all is legal
            legal = np.ones((self._count, sum(self._spaces.spec.choices)), bool)
            for index, flags in self._legal.items():
                legal[index] = flags
        return TimeStep(
            self._obs,
            np.array(self._rewards),
            np.array(self._discounts, np.float32),
            np.array(self._first),
            np.array(self.ended),
            legal,
        )

    def place(self, index: int, ahead: int = 0) -> str:
        length = self.lengths[index] + ahead
        step = self._earlier_steps[index] + length
        return f"env {self._first_index + index}, step {step} (step {length} of its episode)"

    def _see(self, index: int, observation: Any, info: dict[str, Any], terminated: Any) -> None:
        try:
            self._spaces.observations.write(observation, self._obs, index)
            if self._spaces.takes_masks and not terminated:
                self._read_mask(index, observation, info)
        except ValueError as error:
            raise RunError(f"{self.place(index)}: {error}.") from None

    def _read_mask(self, index: int, observation: Any, info: dict[str, Any]) -> None:
        mask = mask_in(observation)
        if mask is None:
            mask = mask_in(info)
        if mask is None and (method := self._mask_methods[index]):
            with users_code(f"{self.place(index)}: action_masks"):
                mask = method()
        if self._is_masked is None:
            self._is_masked = mask is not None
        if self._is_masked != (mask is not None):
            raise ValueError(
                "the env gives an action mask only at times. Give one from every reset and step, "
                "or ignore them with --env.action-masks false"
            )
        if mask is not None:
            self._legal[index] = self._spaces.actions.legal(mask)

    def _flag(self, index: int, field: str, value: Any) -> bool:
        if (number := _as_number(value)) not in (0, 1):
            raise RunError(
                f"{self.place(index)}: {field} is {value!r:.80}, not True or False. The order is "
                "observation, reward, terminated, truncated, info."
            )
        return number == 1

    def _number(self, index: int, field: str, value: Any) -> float:
        if (number := _as_number(value)) is None:
            raise RunError(f"{self.place(index)}: {field} is {value!r:.80}, not a finite number.")
        return number


def _as_number(value: Any) -> float | None:
    """Of anything that holds exactly one finite number."""
    with contextlib.suppress(Exception):  # an info may hold any object at all
        value = value if isinstance(value, int | float | np.generic) else np.asarray(value).item()
        if not isinstance(value, str | bytes) and math.isfinite(value):
            return float(value)
    return None


def _numbers_in(info: Mapping[Any, Any], depth: int = INFO_DEPTH) -> Iterator[tuple[str, float]]:
    for key, value in info.items():
        if isinstance(value, Mapping):
            inner = _numbers_in(value, depth - 1) if depth > 1 else ()
            yield from ((f"{key}/{name}", number) for name, number in inner)
        elif not isinstance(value, list | tuple) and (number := _as_number(value)) is not None:
            yield str(key), number
