"""Replay on disk, as a series of files that checkpoints share.

A row never changes once it is stored, so each save writes only the rows since the one before. It
does so a few at a time: orbax would copy the whole buffer first.
"""

from pathlib import Path

import jax
import numpy as np

from playfield.replay.ring import Ring, RingState
from playfield.rundir import arrays
from playfield.training.devices import Devices, own_part, with_envs
from playfield.training.named_arrays import named, shaped_like

FILE_BYTES = 32e6
type Span = tuple[int, int]  # rows, counted from the start of the run


class ReplayFiles:
    def __init__(self, folder: Path, ring: Ring, total_bytes: int, devices: Devices) -> None:
        self._folder, self._ring, self._devices = folder, ring, devices
        self._most_rows = max(int(ring.length * FILE_BYTES / total_bytes), 1)
        self._read = jax.jit(lambda *place: devices.constrained(ring.read(*place), axis=1))
        self._write = jax.jit(
            lambda *change: devices.constrained(ring.write(*change)), donate_argnums=0
        )

    def path(self, span: Span) -> Path:
        return self._folder / f"rows-{span[0]:d}-{span[1]:d}.npz"

    def save(self, state: RingState, rows: int, earlier: list[Span]) -> list[Span]:
        """The files that hold a ring to which `rows` have been added, given an earlier save's."""
        oldest = max(rows - self._ring.length, 0)
        spans = [span for span in earlier if span[1] > oldest]
        for start in range(spans[-1][1] if spans else oldest, rows, self._most_rows):
            stop = min(start + self._most_rows, rows)
            spans.append((start, stop))
            contents = jax.device_get(
                jax.tree.map(own_part, self._read(state, self._times(start, stop)))
            )
            contents = jax.tree.map(lambda field, count=stop - start: field[:count], contents)
            arrays.save(self.path(spans[-1]), {}, named(contents))
        return spans

    def load(self, state: RingState, spans: list[Span]) -> RingState:
        """Fills `state` in place."""
        for start, stop in spans:
            shapes = self._read.eval_shape(state, np.zeros(stop - start, np.int32))
            contents = shaped_like(
                with_envs(shapes, 1 / jax.process_count()), arrays.load(self.path((start, stop)))[1]
            )
            padded = jax.tree.map(lambda field: field[self._padded(len(field))], contents)
            state = jax.block_until_ready(
                self._write(state, self._times(start, stop), self._devices.spread(padded, 1))
            )
        return state

    def _times(self, start: int, stop: int) -> np.ndarray:
        return ((start + self._padded(stop - start)) % self._ring.length).astype(np.int32)

    def _padded(self, count: int) -> np.ndarray:
        """0 to count - 1, with the last repeated up to one of few lengths, as each is compiled."""
        length = max(min(16 ** -(-(count - 1).bit_length() // 4), self._most_rows), count)
        return np.minimum(np.arange(length), count - 1)
