"""Gymnasium envs in worker processes, several to each."""

import contextlib
import dataclasses
import io
import itertools
import marshal
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
import types
from collections.abc import Sequence
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from playfield.children import cores, pin, start_python
from playfield.envs.gymnasium_envs import GymnasiumEnvs, Maker
from playfield.envs.settings import EnvSettings
from playfield.envs.spaces import Spaces
from playfield.envs.worker import CLOSING_SECONDS
from playfield.errors import RunError, UsageError, UserCodeError, WorkerTraceback
from playfield.timestep import TimeStep

TIMED_STEPS = 7
LEAST_SAVING = 1e-3  # seconds in a step of all envs; passing messages costs about a fifth of it


def open_envs(makers: Sequence[Maker], settings: EnvSettings) -> GymnasiumEnvs | WorkerEnvs:
    """In workers if the settings ask for them, or if they are left open and workers pay."""
    if settings.workers:
        return WorkerEnvs(makers, settings, min(settings.workers, len(makers)))
    count = min(cores(), len(makers))
    if settings.workers is None and count > 1:
        steps_saved = len(makers) - -(-len(makers) // count)
        if steps_saved * _step_seconds(makers[0], settings) > LEAST_SAVING:
            with contextlib.suppress(UsageError, UserCodeError):  # it may still run here
                return WorkerEnvs(makers, settings, count)
    return GymnasiumEnvs(makers, settings)


class WorkerEnvs:
    """Each worker steps its share with `GymnasiumEnvs`, so the results are the same."""

    reseed_period = GymnasiumEnvs.reseed_period

    def __init__(self, makers: Sequence[Maker], settings: EnvSettings, count: int) -> None:
        if os.name != "posix":
            raise UsageError("--env.workers needs Linux or macOS.")
        self.num_envs, self.count = len(makers), count
        self.final_infos: list[dict[str, float]] = []
        bounds = [len(makers) * index // count for index in range(count + 1)]
        registry = _pickled_registry()
        self._workers: list[_Worker] = []
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            shares = [slice(*ends) for ends in itertools.pairwise(bounds)]
            pickles = [_pickled(makers[share]) for share in shares]
            for index, share in enumerate(shares):
                self._workers.append(_Worker(share, settings.timeout))
                self._workers[-1].take_cores(index, count)
            for worker, pickle in zip(self._workers, pickles, strict=True):
                worker.send((sys.path, registry, pickle, settings, worker.share.start))
            spaces, self.time_limit = [worker.receive() for worker in self._workers][-1]
            self.spaces = Spaces.from_data(spaces)
            undo.pop_all()

    def reset(self, seeds: np.ndarray) -> TimeStep:
        return self._ask("reset", seeds)

    def step(self, actions: np.ndarray, orders: np.ndarray | None = None) -> TimeStep:
        return self._ask("step", actions, orders)

    def close(self) -> None:
        for worker in self._workers:
            worker.hang_up()
        deadline = time.monotonic() + CLOSING_SECONDS
        with contextlib.ExitStack() as ending:
            for worker in self._workers:
                ending.callback(worker.end, deadline)

    def _ask(self, method: str, *batches: np.ndarray | None) -> TimeStep:
        for worker in self._workers:
            arguments = [batch[worker.share] for batch in batches if batch is not None]
            worker.send((method, arguments, self.time_limit))
        timesteps, infos = zip(*(worker.receive() for worker in self._workers), strict=True)
        self.final_infos = [info for share in infos for info in share]
        return TimeStep(*map(_joined, zip(*timesteps, strict=True)))


class _Worker:
    def __init__(self, share: slice, timeout: float) -> None:
        self.share, self._timeout = share, timeout
        # What an env prints must not land in the output of --json.
        self._process, self._pipe = start_python("playfield.envs.worker", stdout=2)

    def take_cores(self, index: int, count: int) -> None:
        """Left alone, Linux often wakes two workers on one core, and lets another idle."""
        if sys.platform == "linux" and count <= cores():
            with contextlib.suppress(OSError):
                pin(self._process.pid, index, count)
                os.sched_setscheduler(self._process.pid, os.SCHED_BATCH, os.sched_param(0))

    def send(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` says how the worker ended
            self._pipe.send(message)

    def receive(self) -> Any:
        deadline = time.monotonic() + self._timeout
        # A worker's own children can hold its pipe open after it has died.
        while not self._pipe.poll(min(self._timeout, 1)):
            if self._process.poll() is not None:
                raise self._death()
            if time.monotonic() < deadline:
                continue
            self._process.send_signal(signal.SIGUSR1)  # it prints where it is stuck
            self.end(time.monotonic() + 0.2)
            raise RunError(
                f"{self} has not answered in {self._timeout:g} seconds. If the env is that slow, "
                "raise --env.timeout."
            )
        try:
            result, failure = self._pipe.recv()
        except EOFError, ConnectionError:
            raise self._death() from None
        if failure:
            kind, message, traceback = failure
            raise kind(message) from (WorkerTraceback(traceback) if traceback else None)
        return result

    def hang_up(self) -> None:
        self._pipe.close()

    def end(self, deadline: float) -> int:
        """Waits for the envs to close, and then ends whatever is left."""
        if self._process.stdin and not self._process.stdin.closed:
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(max(deadline - time.monotonic(), 0))
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.communicate()
        return self._process.returncode

    def _death(self) -> RunError:
        status = self.end(time.monotonic() + CLOSING_SECONDS)
        if status < 0:
            return RunError(f"{self} was killed by signal {-status} ({signal.strsignal(-status)}).")
        return RunError(f"{self} exited with status {status}.")

    def __str__(self) -> str:
        first, last = self.share.start, self.share.stop - 1
        return f"the worker of {f'envs {first} to {last}' if last > first else f'env {first}'}"


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    if all(part is None for part in parts):
        return None
    if any(part is None for part in parts):
        raise RunError("only some of the envs give an action mask. Give one from all of them.")
    return np.concatenate(parts)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.CodeType):  # cloudpickle drops the file that tracebacks name
            return marshal.loads, (marshal.dumps(thing),)
        # A class that holds a lock gets a new one in each process.
        for make in threading.Lock, threading.RLock:
            if type(thing) is type(make()):
                return make, ()
        return super().reducer_override(thing)


def _pickled(thing: Any) -> bytes:
    stream = io.BytesIO()
    try:
        _Pickler(stream).dump(thing)
    except Exception as error:
        raise UsageError(
            f"the env's class or factory cannot be sent to a worker: {error}. Create that object "
            "in the env's __init__, or use --env.workers 0."
        ) from None
    return stream.getvalue()


def _pickled_registry() -> list[bytes]:
    entries = []
    for spec in gym.registry.values():
        if str(spec.entry_point).startswith("__main__:"):  # a worker's __main__ is not the script
            entry_point = getattr(
                sys.modules["__main__"], str(spec.entry_point).split(":")[1], None
            )
            spec = dataclasses.replace(spec, entry_point=entry_point)
        with contextlib.suppress(UsageError):  # few of the ids matter to this run
            entries.append(_pickled(spec))
    return entries


def _step_seconds(make: Maker, settings: EnvSettings) -> float:
    """Timed on a spare copy, so that the run's own envs are the same wherever they step."""
    rng, seconds = np.random.default_rng(0), []
    # A failure shows again in the run, at a step that can be found from the seed.
    with contextlib.suppress(RunError), contextlib.closing(GymnasiumEnvs([make], settings)) as envs:
        timestep = envs.reset([None])
        for _ in range(TIMED_STEPS):
            action = envs.spaces.actions.random(rng, timestep)
            started = time.perf_counter()
            timestep = envs.step(action)
            seconds.append(time.perf_counter() - started)
    return statistics.median(seconds or [0])
