"""A run's checkpoints on disk. Orbax writes each under another name, and then renames it."""

import shutil
import time
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np

from playfield.rundir import arrays
from playfield.rundir.folder import RunFolder

_CHECKSUM = "checksum"
_PLAIN = "arrays.npz"


def steps(folder: RunFolder) -> list[int]:
    """At which there is a checkpoint, newest first."""
    numbers = (path.name.removeprefix("step-") for path in folder.checkpoints.glob("step-*"))
    return sorted((int(number) for number in numbers if number.isdigit()), reverse=True)


def path_of(folder: RunFolder, step: int) -> Path:
    return folder.checkpoints / f"step-{step}"


def save(folder: RunFolder, step: int, data: dict[str, Any], state: dict[str, Any]) -> Path:
    path = path_of(folder, step)
    if jax.process_index():  # orbax writes NumPy's arrays from process 0 only
        arrays.save(path / _PLAIN, data, state)
        return path
    entries = arrays.pack(data, state)
    entries[_CHECKSUM] = _checksum(entries)
    for unfinished in folder.checkpoints.glob("step-*.orbax-checkpoint-tmp*"):
        shutil.rmtree(unfinished)
    with _checkpointer() as checkpointer:
        # Orbax reads a slash in a name as a folder.
        flat = {name.replace("/", "|"): array for name, array in entries.items()}
        checkpointer.save(path.resolve(), flat, force=True)
    return path


def load(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """NumPy arrays, so that any kind of device can take them."""
    if (path / _PLAIN).exists():
        return arrays.load(path / _PLAIN)
    with _checkpointer() as checkpointer:
        try:
            flat = checkpointer.restore(path.resolve())
            entries = {name.replace("|", "/"): np.asarray(array) for name, array in flat.items()}
            if entries.pop(_CHECKSUM) != _checksum(entries):
                raise ValueError("its checksum is wrong")
        except MemoryError, PermissionError:
            raise
        except Exception as error:  # orbax has many kinds, some of them bare
            raise arrays.Damaged(path, error) from None
    return arrays.unpack(path, entries)


def set_aside(path: Path) -> None:
    """A damaged checkpoint is kept, under a name that is never read or removed."""
    path.rename(path.with_name(f"damaged-{path.name}-{time.time_ns()}"))


def keep_only(folder: RunFolder, kept: Collection[Path]) -> None:
    for path in {path_of(folder, step) for step in steps(folder)}.difference(kept):
        shutil.rmtree(path)
    for path in folder.checkpoints.glob("replay/*rows-*.npz"):
        if path not in kept:
            path.unlink()


def _checkpointer() -> Any:
    import orbax.checkpoint  # takes a second, which is spent only once there is something to save

    own = jax.process_index()  # so that it waits for no other process
    alone = orbax.checkpoint.options.MultiprocessingOptions(own, {own}, f"process_{own}")
    handler = orbax.checkpoint.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return orbax.checkpoint.Checkpointer(handler, multiprocessing_options=alone)


def _checksum(entries: arrays.Entries) -> np.ndarray:
    value = 0
    for name in sorted(entries):
        value = zlib.crc32(entries[name].tobytes(), value)
    return np.array(value, np.uint32)
