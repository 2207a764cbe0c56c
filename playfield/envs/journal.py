"""Saves envs that cannot be saved: as a seed, and the actions taken since.

An env is seeded again when an episode ends some time after its last seed. That keeps the log
short, and depends on nothing but the run itself.
"""

import collections
import itertools
import zlib

import numpy as np

from playfield.envs.base import CARRY_ON, REST, VectorEnv
from playfield.timestep import TimeStep

LONGEST = 40_000  # rows kept, which covers an Atari game. It bounds the time that resuming takes
_LONG_AGO = -(2**62)


class Journal:
    def __init__(self, envs: VectorEnv) -> None:
        self._envs = envs
        self._period = envs.reseed_period or 2**61

    def reset(self, seeds: np.ndarray) -> TimeStep:
        timestep = self._envs.reset(seeds)
        self._row, self._ended = 0, timestep.last
        self._seeds, self._seeded_at = seeds.copy(), np.zeros(len(seeds), np.int64)
        # For each recent row: the actions that led to it, and a hash of what each env showed.
        rows = LONGEST if self._envs.reseed_period else 1
        self._log = collections.deque([(np.zeros(0), _hashes(timestep))], maxlen=rows)
        return timestep

    def step(self, actions: np.ndarray) -> TimeStep:
        self._row += 1
        timestep = self._envs.step(actions, self._orders() if self._ended.any() else None)
        self._log.append((actions, _hashes(timestep)))
        self._ended = timestep.last
        return timestep

    def state(self) -> dict[str, np.ndarray]:
        rows = itertools.islice(self._log, len(self._log) - self._rows_needed(), None)
        actions, hashes = zip(*rows, strict=True)
        return {
            "row": np.array(self._row),
            "seeds": self._seeds,
            "seeded_at": self._seeded_at,
            "ended": self._ended,
            # No action led to row 0, so any will do there.
            "actions": np.array([row if row.size else self._log[-1][0] for row in actions]),
            "hashes": np.array(hashes),
        }

    def restore(self, state: dict[str, np.ndarray], replay: bool) -> np.ndarray:
        """Returns which envs could not be brought back. Their next step starts an episode."""
        self._row, self._seeded_at = int(state["row"]), state["seeded_at"].copy()
        self._seeds = state["seeds"].copy()
        self._log.clear()
        self._log.extend(zip(state["actions"], state["hashes"], strict=True))
        oldest = self._row + 1 - len(self._log)
        repeats = (self._seeded_at >= oldest) & (replay and self._envs.reseed_period is not None)
        for row, (actions, hashes) in enumerate(self._log, oldest):
            # An env stops at its first difference, so it never gets an action out of place.
            running = repeats & (self._seeded_at <= row)
            if running.any():
                orders = np.where(self._seeded_at == row, self._seeds, CARRY_ON)
                timestep = self._envs.step(actions, np.where(running, orders, REST))
                repeats &= ~running | (_hashes(timestep) == hashes)
        self._seeded_at[~repeats] = _LONG_AGO
        self._ended = state["ended"] | ~repeats
        return ~repeats

    def _orders(self) -> np.ndarray | None:
        due = self._ended & (self._seeded_at <= self._row - self._period)
        if not due.any():
            return None
        for env in np.flatnonzero(due):
            entropy = np.random.SeedSequence([int(self._seeds[env]), self._row])
            self._seeds[env] = entropy.generate_state(1)[0] >> 1
        self._seeded_at[due] = self._row
        for _ in range(len(self._log) - self._rows_needed()):
            self._log.popleft()
        return np.where(due, self._seeds, CARRY_ON)

    def _rows_needed(self) -> int:
        """Back to the oldest seed that is still in reach."""
        rows = self._row + 1 - self._seeded_at
        return int(rows[rows <= len(self._log) + 1].max(initial=1).clip(max=len(self._log)))


def _hashes(timestep: TimeStep) -> np.ndarray:
    fields = [*timestep.obs.values(), timestep.reward, timestep.discount, timestep.last]
    fields += [] if timestep.legal is None else [timestep.legal]
    count = len(timestep.last)
    joined = np.concatenate([field.reshape(count, -1).view(np.uint8) for field in fields], 1)
    return np.fromiter(map(zlib.crc32, joined), np.uint32, count)
