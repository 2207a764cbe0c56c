"""Turns what the loop produces into curves, a score and a speed."""

import collections
import contextlib
import math
import statistics
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax

from playfield.actors.tally import Episode
from playfield.errors import Diverged
from playfield.rundir.folder import SCORE_EPISODES
from playfield.rundir.log import NoLog
from playfield.training.learners import Report


@dataclass(frozen=True)
class Status:
    steps: int
    episodes: int
    updates: int
    score: float | None  # the mean of the last 20 episodes
    seconds: float
    steps_per_second: float  # compilation and evaluation left out

    @staticmethod
    def of_all(each: Collection[Status], seconds: float, speed: float) -> Status:
        scores = [status.score for status in each if status.score is not None]
        return Status(
            sum(status.steps for status in each),
            sum(status.episodes for status in each),
            sum(status.updates for status in each),
            statistics.fmean(scores) if scores else None,
            seconds,
            speed,
        )


class Progress(NamedTuple):
    """Steps, and the seconds spent training on them."""

    steps: int = 0
    seconds: float = 0.0

    def speed_since(self, earlier: Progress) -> float:
        return (self.steps - earlier.steps) / max(self.seconds - earlier.seconds, 1e-9)


class Monitor:
    """Reads each iteration's report only after the next, by when the device has finished it."""

    def __init__(
        self,
        log: NoLog,
        log_every: int,
        started: float,
        saved: dict[str, Any] | None,
        on_point: Callable[[int, dict[str, float]], None],
    ) -> None:
        """`saved` is the `state` of the monitor that this one goes on from."""
        saved = saved or {}
        self._log, self._log_every, self._on_point = log, log_every, on_point
        self._started = started - saved.get("seconds", 0)
        self._scores = collections.deque(saved.get("scores", []), maxlen=SCORE_EPISODES)
        self._episode_count, self._updates = saved.get("episodes", 0), saved.get("updates", 0)
        self._unread: Report | None = None
        self._now = self._timed_from = self._origin = Progress(saved.get("steps", 0))
        self._last_point = Progress(saved.get("last_point", 0))
        self._clock_zero = time.monotonic()
        # Since the last point: each tag's sum, and how many episodes or updates are in it.
        self._sums = collections.Counter[str](saved.get("sums", {}))
        self._counts = collections.Counter[str](saved.get("counts", {}))

    def state(self) -> dict[str, Any]:
        self._catch_up()
        return {
            "steps": self._now.steps,
            "seconds": time.monotonic() - self._started,
            "scores": list(self._scores),
            "episodes": self._episode_count,
            "updates": self._updates,
            "last_point": self._last_point.steps,
            "sums": self._sums,
            "counts": self._counts,
        }

    def record(self, steps: int, episodes: list[Episode], report: Report, ago: float) -> None:
        self._catch_up()
        is_first = self._now is self._origin
        if is_first:  # it compiled, and so is left out of the speed
            jax.block_until_ready(report)
        seconds = time.monotonic() - self._started - ago
        for episode in episodes:
            self._log.episode(episode.step, episode.score, episode.length, seconds)
            self._scores.append(episode.score)
            infos = {f"info/{key}": number for key, number in episode.info.items()}
            self._add(
                {"episode/return": episode.score, "episode/length": episode.length} | infos, 1
            )
        self._episode_count += len(episodes)
        self._now, self._unread = Progress(steps, self._seconds() - ago), report
        if is_first:
            self._timed_from = self._now

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the block out of the speed."""
        began = time.monotonic()
        yield
        self._clock_zero += time.monotonic() - began

    def flush(self) -> None:
        """Waits for the newest update, and writes the final point."""
        self._read_report()
        self._now = self._now._replace(seconds=self._seconds())
        if self._now.steps > self._last_point.steps:
            self._write_point()

    @property
    def is_timed(self) -> bool:
        """Whether there are steps without compilation to take a speed from."""
        return self._now.steps > self._timed_from.steps

    def has_reached(self, score: float) -> bool:
        return len(self._scores) == SCORE_EPISODES and statistics.fmean(self._scores) >= score

    def status(self) -> Status:
        since = self._timed_from if self.is_timed else self._origin
        return Status(
            self._now.steps,
            self._episode_count,
            self._updates,
            statistics.fmean(self._scores) if self._scores else None,
            time.monotonic() - self._started,
            self._now.speed_since(since),
        )

    def _seconds(self) -> float:
        return time.monotonic() - self._clock_zero

    def _read_report(self) -> None:
        report, self._unread = self._unread, None
        if report is None or not (updates := int(report.updates)):
            return
        sums = {tag: float(value) for tag, value in report.sums.items()}
        for tag, value in sums.items():
            if not math.isfinite(value):
                raise Diverged(tag, self._now.steps)
        self._add(sums, updates)
        self._updates += updates

    def _add(self, sums: dict[str, float], count: int) -> None:
        self._sums.update(sums)
        self._counts.update(dict.fromkeys(sums, count))

    def _catch_up(self) -> None:
        self._read_report()
        if self._now.steps // self._log_every > self._last_point.steps // self._log_every:
            self._write_point()

    def _write_point(self) -> None:
        """Means over the episodes and updates since the last point."""
        values = {tag: total / self._counts[tag] for tag, total in self._sums.items()}
        if self.is_timed:
            since = max(self._last_point, self._timed_from)
            values["speed/steps_per_second"] = self._now.speed_since(since)
        self._last_point = self._now
        self._sums.clear()
        self._counts.clear()
        self._on_point(self._now.steps, values)
