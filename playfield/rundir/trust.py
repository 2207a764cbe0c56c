"""Which env code this user has trained with.

A run's settings can name a Python file or module. A stranger's run must not get it imported.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any


def _marker(env_id: str, kwargs: dict[str, Any]) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    digest = hashlib.sha256(json.dumps([env_id, kwargs], sort_keys=True).encode()).hexdigest()
    return Path(state, "playfield", "trained-envs", digest).expanduser()


def remember(env_id: str, kwargs: dict[str, Any]) -> None:
    marker = _marker(env_id, kwargs)
    # A read-only home only means that the env has to be named again.
    with contextlib.suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def is_remembered(env_id: str, kwargs: dict[str, Any]) -> bool:
    return _marker(env_id, kwargs).exists()
