"""Processes that each train some of a set's seeds."""

import contextlib
import multiprocessing.connection
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack

import gymnasium as gym

from playfield.children import start_python
from playfield.commands.launch import Launch
from playfield.errors import RunError, WorkerTraceback
from playfield.training.monitor import Status

type OnNews = Callable[[int, Status], None]  # a seed's progress, and at last its `Result`


def run_in_processes(
    launch: Launch,
    shares: list[list[int]],
    devices: int,
    interrupted: Callable[[], bool],
    on_news: OnNews,
) -> None:
    """After one fails, the others save and stop."""
    failure: Exception | None = None
    with ExitStack() as stack:
        running = {}
        for index, seeds in enumerate(shares):
            process, pipe = start_python("playfield.commands.seed_worker", index, len(shares))
            stack.enter_context(process)  # on leaving, its input closes and it ends
            running[stack.enter_context(pipe)] = process, seeds
            settings = launch.config.as_toml(), gym.registry.get(launch.source.id)
            pipe.send((sys.path, launch.folder, *settings, seeds, index % devices))
        was_told = False
        while running:
            if not was_told and (was_told := interrupted() or failure is not None):
                for pipe in running:
                    with contextlib.suppress(ConnectionError):
                        pipe.send("stop")
            multiprocessing.connection.wait(running, timeout=0.1)
            for pipe in [pipe for pipe in running if pipe.poll()]:
                try:
                    seed, news = pipe.recv()
                except EOFError, ConnectionError:
                    process, seeds = running.pop(pipe)
                    if process.wait():
                        failure = failure or RunError(
                            f"the process of the seeds {seeds} died with the status "
                            f"{process.returncode}. To go on: playfield resume "
                            f"{shlex.quote(str(launch.folder.path))}"
                        )
                    continue
                if isinstance(news, Status):
                    on_news(seed, news)
                else:
                    kind, message, traceback = news
                    failure = failure or kind(message)
                    failure.__cause__ = failure.__cause__ or WorkerTraceback(traceback)
    if failure:
        raise failure
