"""Processes that Playfield starts: starting them, giving them cores, and ending them with it."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path


def start_python(
    module: str, *arguments: int, stdout: int | None = None
) -> tuple[subprocess.Popen[bytes], Connection]:
    """A new interpreter, and a pipe whose number is its first argument.

    A fork could deadlock under JAX, and `spawn` reruns the user's script.
    """
    pipe, theirs = multiprocessing.Pipe()
    with theirs:
        # In a session of its own it gets no Ctrl-C, and its children can be ended with it.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *map(str, (theirs.fileno(), *arguments))],
            stdin=subprocess.PIPE,
            stdout=stdout,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            env=os.environ | {"PYTHONPATH": _python_path()},
        )
    return process, pipe


def _python_path() -> str:
    """So that a child finds this very Playfield, installed or not."""
    root = str(Path(__file__).parents[1])
    return os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), root]))


def cores() -> int:
    return os.process_cpu_count() or 1


def pin(process: int, index: int, count: int) -> None:
    """Gives a process (0 for this one) one of `count` shares of this one's cores."""
    if sys.platform == "linux" and (own := sorted(os.sched_getaffinity(0))[index::count]):
        os.sched_setaffinity(process, own)


def follow_parent(end: Callable[[], None]) -> None:
    """Leaves it to the parent to say when to stop, and calls `end` if the parent dies."""
    # A cluster signals every process of a job, and the parent needs this one until it has saved.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: None)

    def watch() -> None:
        os.read(0, 1)  # standard input closes when the parent dies, however it does
        end()

    threading.Thread(target=watch, daemon=True).start()
