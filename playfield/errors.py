"""Failures whose message is written for the user."""

import difflib
import importlib.util
from collections.abc import Iterable


class PlayfieldError(Exception):
    """A failure that the command line reports with no traceback of ours."""


class UsageError(PlayfieldError, ValueError):
    """Bad settings or usage, found before any work."""


class RunError(PlayfieldError, RuntimeError):
    """A failure while running."""


class UserCodeError(RunError):
    """The user's own code raised; its exception is the `__cause__`."""


class WorkerTraceback(Exception):
    """Stands for an exception in another process, which may not survive pickling."""


class Spoilt(RunError):
    """A failure after which the weights in memory must not be saved."""


class HostLost(Spoilt):
    """The other processes of a run cannot be reached."""


class Diverged(Spoilt):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"training diverged: {what} was NaN or infinite by step {step:,}. Lower "
            "--agent.learning-rate."
        )


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> UsageError:
    """The error for a name that is not among `known`, with the nearest right spelling."""
    spellings = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1)
    if nearest:
        advice = f"Did you mean {spellings[nearest[0]]}?"
    else:
        advice = otherwise or f"Choose from: {', '.join(spellings.values())}."
    return UsageError(f"unknown {kind} {name!r}. {advice}")


def require(extra: str, *modules: str) -> None:
    """Raises, with the command that installs them, if any of an extra's modules is missing."""
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise UsageError(
            f"this needs {' and '.join(missing)}. In Playfield's folder, run: "
            f'pip install -e ".[{extra}]"'
        )
