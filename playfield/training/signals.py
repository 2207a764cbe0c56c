"""Lets a run save before SIGINT or SIGTERM ends it."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Holds back the first signal until the block ends, and says whether one came.

    SIGINT then raises KeyboardInterrupt, and SIGTERM exits with status 143. A second signal does
    so at once.
    """
    received: list[int] = []

    def leave(number: int) -> None:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    def note(number: int, frame: FrameType | None) -> None:
        if received:
            leave(number)
        received.append(number)
        if number == signal.SIGINT:
            os.write(2, b"\nSaving before it stops. Ctrl-C again stops at once.\n")

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                restore.callback(signal.signal, number, signal.signal(number, note))
        yield lambda: bool(received)
    if received:
        leave(received[0])
