"""Turns what the loop produces into curves, a score and a speed."""

import collections
import math
import statistics
import time
from dataclasses import dataclass
from typing import NamedTuple

from playfield.actors.tally import Episode
from playfield.errors import Diverged
from playfield.rundir.log import RunLog
from playfield.training.learners import Report

SCORE_EPISODES = 20


@dataclass(frozen=True)
class Status:
    steps: int
    episodes: int
    updates: int
    score: float | None  # the mean of the last 20 episodes
    seconds: float
    steps_per_second: float  # compilation and evaluation left out


class Progress(NamedTuple):
    """Steps, and the seconds spent training on them."""

    steps: int = 0
    seconds: float = 0.0

    def speed_since(self, earlier: "Progress") -> float:
        return (self.steps - earlier.steps) / max(self.seconds - earlier.seconds, 1e-9)


class Monitor:
    """Reads each iteration's report only after the next, by when the device has finished it."""

    def __init__(self, log: RunLog, log_every: int, started: float) -> None:
        self._log, self._log_every, self._started = log, log_every, started
        self._scores: collections.deque[float] = collections.deque(maxlen=SCORE_EPISODES)
        self._episode_count = self._updates = 0
        self._unread: Report | None = None
        self._now = self._timed_from = self._last_point = Progress()
        self._clock_zero = time.monotonic()
        # Since the last point:
        self._episodes: list[Episode] = []
        self._sums: collections.Counter[str] = collections.Counter()
        self._summed_updates = 0

    def record(self, steps: int, episodes: list[Episode], report: Report) -> None:
        self._read_report()
        if self._now.steps // self._log_every > self._last_point.steps // self._log_every:
            self._write_point()
        now = time.monotonic()
        for episode in episodes:
            self._log.episode(episode.step, episode.score, episode.length, now - self._started)
            self._scores.append(episode.score)
        self._episodes += episodes
        self._episode_count += len(episodes)
        self._now, self._unread = Progress(steps, now - self._clock_zero), report

    def start_timing(self) -> None:
        """Leaves all that came before out of the speed."""
        self._now = self._timed_from = self._now._replace(seconds=self._seconds())

    def leave_out(self, seconds: float) -> None:
        self._clock_zero += seconds

    def flush(self) -> None:
        """Waits for the newest update, and writes the final point."""
        self._read_report()
        self._now = self._now._replace(seconds=self._seconds())
        if self._now.steps > self._last_point.steps:
            self._write_point()

    def has_reached(self, score: float) -> bool:
        return len(self._scores) == SCORE_EPISODES and statistics.fmean(self._scores) >= score

    def status(self) -> Status:
        # A run of one iteration has no steps without compilation to be timed on.
        since = self._timed_from if self._now.steps > self._timed_from.steps else Progress()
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
        self._sums.update(sums)
        self._summed_updates += updates
        self._updates += updates

    def _write_point(self) -> None:
        """Means over the episodes and updates since the last point."""
        values = {tag: total / self._summed_updates for tag, total in self._sums.items()}
        if episodes := self._episodes:
            values["episode/return"] = statistics.fmean(episode.score for episode in episodes)
            values["episode/length"] = statistics.fmean(episode.length for episode in episodes)
            for key in {key for episode in episodes for key in episode.info}:
                numbers = [episode.info[key] for episode in episodes if key in episode.info]
                values[f"info/{key}"] = statistics.fmean(numbers)
        if self._now.steps > self._timed_from.steps:
            since = max(self._last_point, self._timed_from)
            values["speed/steps_per_second"] = self._now.speed_since(since)
        self._log.scalars(self._now.steps, values)
        self._episodes, self._summed_updates, self._last_point = [], 0, self._now
        self._sums.clear()
