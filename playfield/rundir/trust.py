"""Which code this user has trained with.

A run's settings can name Python files and modules. A stranger's run must not get them imported.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from playfield.usercode import is_in_reach, local_home


class Code(NamedTuple):
    references: list[str]
    arguments: Any = None  # plain data


def _marker(code: Code) -> Path:
    # A module in the working directory is another one in each directory.
    homes = [str(local_home(reference)) for reference in code.references]
    digest = hashlib.sha256(json.dumps([code, homes], sort_keys=True).encode()).hexdigest()
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(state, "playfield", "trusted", digest).expanduser()


def remember(code: Code) -> None:
    marker = _marker(code)
    # A read-only home only means that the code has to be named again.
    with contextlib.suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def is_remembered(code: Code) -> bool:
    return _marker(code).exists()


def may_import(reference: Any) -> bool:
    """Not if its file has gone, so that a class which has moved can be given another way."""
    return is_in_reach(str(reference)) and is_remembered(Code([str(reference)]))
