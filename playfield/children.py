"""What a process that Playfield has started does first."""

import os
import signal
import threading
from collections.abc import Callable


def follow_parent(end: Callable[[], None]) -> None:
    """Leaves it to the parent to say when to stop, and calls `end` if the parent dies."""
    # A cluster signals every process of a job, and the parent needs this one until it has saved.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: None)

    def watch() -> None:
        os.read(0, 1)  # standard input closes when the parent dies, however it does
        end()

    threading.Thread(target=watch, daemon=True).start()
