"""A tree of arrays with plain data beside it, in one file that holds no pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

from playfield.errors import UsageError
from playfield.rundir.folder import replacing

FORMAT_VERSION = 1
_DATA = "data.json"


def save(path: Path, data: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **data})
    entries = traverse_util.flatten_dict(arrays, sep="/") | {_DATA: np.bytes_(text)}
    with replacing(path) as scratch:
        np.savez(scratch, allow_pickle=False, **entries)


def load(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
            entries = dict(file)
        data = json.loads(entries.pop(_DATA).item())
        version = data["format_version"]
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path} is damaged, or was not saved by Playfield: {error}") from None
    if version != FORMAT_VERSION:
        raise UsageError(f"{path} has format version {version}. Upgrade Playfield to open it.")
    return data, traverse_util.unflatten_dict(entries, sep="/")
