"""Arrays with plain data beside them, in a versioned form that holds no pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

from playfield.errors import UsageError
from playfield.rundir.folder import replacing

type Entries = dict[str, np.ndarray]

FORMAT_VERSION = 1
_DATA = "data.json"


class Damaged(UsageError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged, or was not saved by Playfield ({cause!s:.200})")


def pack(data: dict[str, Any], arrays: dict[str, Any]) -> Entries:
    text = json.dumps({"format_version": FORMAT_VERSION, **data})
    entries = traverse_util.flatten_dict(arrays, sep="/")
    entries[_DATA] = np.frombuffer(text.encode(), np.uint8)
    return {name: np.asarray(array) for name, array in entries.items()}


def unpack(path: Path, entries: Entries) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        data = json.loads(entries.pop(_DATA).tobytes())
        version = data["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise Damaged(path, error) from None
    if version != FORMAT_VERSION:
        raise UsageError(f"{path} has format version {version}. Upgrade Playfield to open it.")
    return data, traverse_util.unflatten_dict(entries, sep="/")


def save(path: Path, data: dict[str, Any], arrays: dict[str, Any]) -> None:
    """As one NumPy file, whose zip format has checksums."""
    with replacing(path) as scratch:
        np.savez(scratch, allow_pickle=False, **pack(data, arrays))


def load(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
            entries = dict(file)
    except PermissionError:
        raise
    except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise Damaged(path, error) from None
    return unpack(path, entries)
