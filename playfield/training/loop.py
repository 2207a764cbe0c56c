"""Runs a trainer to its end. Logging, evaluating and saving happen between iterations."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from playfield.envs.base import VectorEnv
from playfield.errors import Diverged, RunError, Spoilt, UsageError
from playfield.rundir import arrays
from playfield.rundir.folder import RunFolder, read_toml
from playfield.rundir.log import NoLog, RunLog
from playfield.training import hosts
from playfield.training.clips import Clips
from playfield.training.judge import Standing, judge
from playfield.training.monitor import Monitor, Status
from playfield.training.saver import Saver
from playfield.training.state import Iteration, RunState
from playfield.training.trainer import Trainer

SAVE_SECONDS = 120
Ending = Literal["budget", "score", "plateau", "stopped", "interrupted", "failed"]
RULES = {"score": "stop_at_score", "plateau": "patience"}  # early endings, and their settings


@dataclass(frozen=True)
class Snapshot:
    """What a callback sees: one point of the run's curves."""

    seed: int
    steps: int
    score: float | None  # the mean of the last 20 episodes
    metrics: dict[str, float]  # by their tag in TensorBoard


type Callback = Callable[[Snapshot], object]  # True stops the run


@dataclass(frozen=True)
class Result(Status):
    """What `summary.json` holds, and where."""

    ending: Ending
    run_dir: Path
    runs: tuple[Result, ...] = ()  # with several seeds, each one's; the rest is then over all

    @property
    def summary(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("run_dir", "runs")}

    @classmethod
    def of_finished(
        cls, folder: RunFolder, settings: dict[str, Any] | None = None
    ) -> Result | None:
        """None where something is left to do, if only to save the policy or the summary again."""
        with contextlib.suppress(TypeError):
            result = cls(**folder.read_summary(), run_dir=folder.path)
            settings = settings or read_toml(folder.config)
            is_over = (
                result.steps >= settings.get("steps", 0)
                if result.ending == "budget"
                else RULES.get(result.ending) in settings
            )
            return result if is_over and folder.policy("last").exists() else None
        return None


@dataclass(eq=False)
class Loop:
    """All that happens to one run between its iterations."""

    trainer: Trainer
    folder: RunFolder
    saver: Saver
    evaluation_envs: VectorEnv | None
    interrupted: Callable[[], bool]
    show: Callable[[Status], None]
    clips: Clips
    callback: Callback | None
    callback_error: Exception | None = None

    def open(self, state: RunState, records: dict[str, Any], started: float) -> None:
        """`records` are those of the checkpoint that `state` is from, if any."""
        self.state, self._settings = state, self.trainer.config.run
        self._log = (
            RunLog(self.folder, state.steps, records.get("log", {}))
            if hosts.is_leader()
            else NoLog()
        )
        self._monitor = Monitor(
            self._log, self._settings.log_every, started, records.get("monitor"), self._log_point
        )
        self._is_stopped = False
        self._standing = Standing(**records.get("standing", {}))
        self._saved_step, self._saved_at = state.steps, time.monotonic()

    def close(self) -> None:
        self._log.close()

    def attend(self, should_stop: bool) -> Result | None:
        """Evaluates and saves where that is due. Gives the result once the run has ended."""
        state = self.state
        self._evaluate_if_due(state)
        is_interrupted, self._is_stopped, should_save = hosts.anywhere(
            should_stop or self.interrupted(), self._is_stopped, self._checkpoint_is_due(state)
        )
        # A run that is interrupted at once still makes one iteration, to have a state.
        if state.rollouts and (ending := self._ending(state, is_interrupted)):
            return self._finish(state, ending)
        if should_save:
            self._checkpoint(state)
        return None

    def next_stop(self) -> int:
        """The step from which `attend` may have something to do."""
        steps, settings = self.state.steps, self._settings
        if settings.stop_at_score is not None:
            return steps + 1
        periods = (
            settings.eval_every,
            settings.checkpoint_every,
            self.callback and settings.log_every,
        )
        return min(
            [settings.steps, *((steps // period + 1) * period for period in periods if period)]
        )

    def record(self, state: RunState, iterations: list[Iteration]) -> None:
        self.state = state
        for steps, episodes, report, ago, failure in iterations:
            if failure:
                raise failure
            self._monitor.record(steps, episodes, report, ago)
        if iterations and self._monitor.is_timed:
            self.show(self._monitor.status())

    def fail(self, error: Exception) -> None:
        if self._monitor.status().steps:
            with contextlib.suppress(OSError):
                self._summarise("failed")
                # The rollout is half done, so there is no whole state, but the policy is sound.
                if not isinstance(error, Spoilt):
                    self._monitor.flush()
                    self._save_policy(self.state)

    def _ending(self, state: RunState, is_interrupted: bool) -> Ending | None:
        patience = self._settings.patience
        if self._evaluation_is_due(state):  # it was interrupted, and is made on resuming
            return "interrupted"
        if patience and self._standing.since_best >= patience:
            return "plateau"
        early: Ending | None = "stopped" if self._is_stopped else None
        return self._goal_reached(state) or ("interrupted" if is_interrupted else early)

    def _log_point(self, steps: int, values: dict[str, float]) -> None:
        self._log.scalars(steps, values)
        if self.callback and hosts.is_leader():
            snapshot = Snapshot(self._settings.seed, steps, self._monitor.status().score, values)
            try:
                answer = self.callback(snapshot)
            except Exception as error:  # the run is saved first
                self.callback, self.callback_error, answer = None, error, True
            self._is_stopped |= answer is True or answer is np.True_

    def _goal_reached(self, state: RunState) -> Ending | None:
        target = self._settings.stop_at_score
        if target is not None and self._monitor.has_reached(target):
            return "score"
        return "budget" if state.steps >= self._settings.steps else None

    def _evaluation_is_due(self, state: RunState) -> bool:
        period, latest = self._settings.eval_every, self._standing.step
        if not period or state.steps == latest:
            return False
        return state.steps // period > latest // period or bool(self._goal_reached(state))

    def _evaluate_if_due(self, state: RunState) -> None:
        if self.evaluation_envs is None or not self._evaluation_is_due(state):
            return
        self._check_weights(state)
        with self._monitor.paused():
            points = judge(
                self.trainer.policy(state),
                self.evaluation_envs,
                self._settings,
                self._standing,
                state.steps,
                self.interrupted,
            )
            if points and hosts.is_leader():
                self._log_point(state.steps, points)
                self.clips.add(self.trainer.policy(state), self._log, state.steps)
                # The file is asked, since it may be newer than the checkpoint that was restored.
                best = self.folder.policy("best")
                if not best.exists() or points["eval/return"] >= _score_in(best):
                    self.trainer.policy(state).save(best, points["eval/return"])

    def _checkpoint_is_due(self, state: RunState) -> bool:
        if period := self._settings.checkpoint_every:
            return state.steps // period > self._saved_step // period
        return time.monotonic() - self._saved_at > SAVE_SECONDS

    def _checkpoint(self, state: RunState) -> None:
        if state.steps > self._saved_step:
            self._check_weights(state)
            records = {
                "monitor": self._monitor.state(),
                "standing": dataclasses.asdict(self._standing),
                "log": self._log.sizes(),
            }
            self.saver.save(state, records)
        self._save_policy(state)
        self._saved_step, self._saved_at = state.steps, time.monotonic()

    def _save_policy(self, state: RunState) -> None:
        self._check_weights(state)
        if hosts.is_leader():
            self.trainer.policy(state).save(self.folder.policy("last"))

    def _check_weights(self, state: RunState) -> None:
        weights = jax.tree.leaves(self.trainer.devices.local_copy(state.learning.behaviour(None)))
        if not all(np.isfinite(array).all() for array in weights):
            raise Diverged("a weight", state.steps)

    def _finish(self, state: RunState, ending: Ending) -> Result:
        if ending not in (
            "stopped",
            "interrupted",
        ):  # it would leave a point that an unbroken run lacks
            self._monitor.flush()
        self._checkpoint(state)
        return self._summarise(ending)

    def _summarise(self, ending: Ending) -> Result:
        result = Result(**vars(self._monitor.status()), ending=ending, run_dir=self.folder.path)
        if hosts.is_leader():
            self.folder.write_summary(result.summary)
        return result


def run_to_the_end(trainer: Trainer, loops: list[Loop]) -> list[Result]:
    """Several loops go in step, and one that has ended idles on unseen, so nothing recompiles.

    When one fails, the others save and stop.
    """
    results: dict[Loop, Result] = {}
    failures: dict[Loop, Exception] = {}

    def live() -> list[Loop]:
        return [loop for loop in loops if loop not in results and loop not in failures]

    @contextlib.contextmanager
    def at_the_risk_of(*affected: Loop) -> Iterator[None]:
        try:
            yield
        except (RunError, UsageError) as error:
            for loop in affected:
                failures[loop] = error
                loop.fail(error)

    while live():
        for loop in live():
            with at_the_risk_of(loop):
                if result := loop.attend(
                    should_stop=bool(failures) or any(each.callback_error for each in loops)
                ):
                    results[loop] = result
        if going := live():
            with at_the_risk_of(*going):
                stops = [loop.next_stop() if loop in going else sys.maxsize for loop in loops]
                strides = trainer.stride([loop.state for loop in loops], stops)
                for loop, (state, iterations) in zip(loops, strides, strict=True):
                    with at_the_risk_of(loop):
                        loop.record(state, iterations if loop in going else [])
    for loop, error in failures.items():
        if len(loops) > 1:
            error.args = (f"seed {loop.trainer.config.run.seed}: {error}",)
        raise error
    for loop in loops:
        if loop.callback_error:
            raise loop.callback_error
    return [results[loop] for loop in loops]


def _score_in(policy: Path) -> float:
    try:
        return arrays.load(policy)[0]["score"]
    except arrays.Damaged:
        return -np.inf
