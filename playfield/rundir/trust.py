"""Which code this user has trained with.

A run's settings can name Python files and modules. A stranger's run must not get them imported.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any


def _marker(choice: Any) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    digest = hashlib.sha256(json.dumps(choice, sort_keys=True).encode()).hexdigest()
    return Path(state, "playfield", "trusted", digest).expanduser()


def remember(choice: Any) -> None:
    """`choice` is plain data: a reference to code, with any arguments that it gets."""
    marker = _marker(choice)
    # A read-only home only means that the code has to be named again.
    with contextlib.suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def is_remembered(choice: Any) -> bool:
    return _marker(choice).exists()


def may_import(reference: Any) -> bool:
    """Not if its file has gone, so that a class which has moved can be given another way."""
    place = str(reference).rpartition(":")[0]
    return is_remembered(reference) and (not place.endswith(".py") or Path(place).exists())
