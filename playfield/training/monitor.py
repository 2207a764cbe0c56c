"""Turns what the loop produces into curves, a score and a speed."""

import collections
import math
import statistics
import time
from dataclasses import dataclass

import jax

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


class Monitor:
    def __init__(self, log: RunLog, log_every: int, started: float) -> None:
        self._log, self._log_every, self._started = log, log_every, started
        self._scores: collections.deque[float] = collections.deque(maxlen=SCORE_EPISODES)
        self._episodes: list[Episode] = []  # not yet in TensorBoard, like the reports
        self._reports: list[Report] = []
        self._steps = self._episode_count = self._updates = 0
        self._timed_from = self._logged_at = (0, time.monotonic())  # a step, and its time

    def record(self, steps: int, episodes: list[Episode], report: Report) -> None:
        now = time.monotonic()
        for episode in episodes:
            self._log.episode(episode.step, episode.score, episode.length, now - self._started)
            self._scores.append(episode.score)
        self._episodes += episodes
        self._episode_count += len(episodes)
        before, self._steps = self._steps, steps
        # The device may still be working on the newest report, so it waits for the next point.
        if steps // self._log_every > before // self._log_every:
            self.flush()
        self._reports.append(report)

    def restart_timing(self) -> None:
        """Leaves all that came before out of the speed."""
        self._timed_from = self._logged_at = (self._steps, time.monotonic())

    def leave_out(self, seconds: float) -> None:
        self._timed_from = (self._timed_from[0], self._timed_from[1] + seconds)
        self._logged_at = (self._logged_at[0], self._logged_at[1] + seconds)

    def flush(self) -> None:
        """Writes one point: means over the episodes and updates since the last."""
        episodes, self._episodes = self._episodes, []
        reports, self._reports = jax.device_get(self._reports), []
        values = {}
        if updates := sum(int(report.updates) for report in reports):
            self._updates += updates
            for tag in reports[0].sums:
                values[tag] = sum(float(report.sums[tag]) for report in reports) / updates
        broken = [tag for tag, value in values.items() if not math.isfinite(value)]
        if episodes:
            values["episode/return"] = statistics.fmean(episode.score for episode in episodes)
            values["episode/length"] = statistics.fmean(episode.length for episode in episodes)
        if self._steps > self._logged_at[0]:
            values["speed/steps_per_second"] = self._speed_since(self._logged_at)
        self._logged_at = (self._steps, time.monotonic())
        self._log.scalars(self._steps, {tag: v for tag, v in values.items() if tag not in broken})
        if broken:
            raise Diverged(broken[0], self._steps)

    def has_reached(self, score: float) -> bool:
        return len(self._scores) == SCORE_EPISODES and statistics.fmean(self._scores) >= score

    def status(self) -> Status:
        return Status(
            self._steps,
            self._episode_count,
            self._updates,
            statistics.fmean(self._scores) if self._scores else None,
            time.monotonic() - self._started,
            self._speed_since(self._timed_from),
        )

    def _speed_since(self, mark: tuple[int, float]) -> float:
        return (self._steps - mark[0]) / max(time.monotonic() - mark[1], 1e-9)
