"""Runs a trainer to its end. Logging, evaluating and saving happen between iterations."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from playfield.envs.base import VectorEnv
from playfield.errors import Diverged, RunError, UsageError
from playfield.rundir import arrays
from playfield.rundir.folder import RunFolder, read_toml
from playfield.rundir.log import RunLog
from playfield.training.judge import Standing, judge
from playfield.training.monitor import Monitor, Status
from playfield.training.saver import Saver
from playfield.training.trainer import RunState, Trainer

SAVE_SECONDS = 120
Ending = Literal["budget", "score", "plateau", "interrupted", "failed"]
RULES = {"score": "stop_at_score", "plateau": "patience"}  # early endings, and their settings


@dataclass(frozen=True)
class Result(Status):
    """What `summary.json` holds, and where."""

    ending: Ending
    run_dir: Path

    @classmethod
    def of_finished(cls, folder: RunFolder) -> "Result | None":
        """None where something is left to do, if only to save the policy or the summary again."""
        with contextlib.suppress(TypeError):
            result = cls(**folder.read_summary(), run_dir=folder.path)
            budget = read_toml(folder.config).get("steps", 0)
            is_over = (
                result.steps >= budget if result.ending == "budget" else result.ending in RULES
            )
            return result if is_over and folder.policy("last").exists() else None
        return None


@dataclass
class Loop:
    trainer: Trainer
    folder: RunFolder
    saver: Saver
    evaluation_envs: VectorEnv | None
    interrupted: Callable[[], bool]

    def run(
        self,
        state: RunState,
        records: dict[str, Any],
        started: float,
        show: Callable[[Status], None],
    ) -> Result:
        """`records` are those of the checkpoint that `state` is from, if any."""
        self._settings = self.trainer.config.run
        self._log = RunLog(self.folder, state.steps, records.get("log", {}))
        self._monitor = Monitor(
            self._log, self._settings.log_every, started, records.get("monitor")
        )
        self._standing = Standing(**records.get("standing", {}))
        self._saved_step, self._saved_at = state.steps, time.monotonic()
        with contextlib.closing(self._log):
            try:
                while True:
                    self._evaluate_if_due(state)
                    # A run that is interrupted at once still makes one iteration, to have a state.
                    if state.rollouts and (ending := self._ending(state)):
                        return self._finish(state, ending)
                    if self._checkpoint_is_due(state):
                        self._checkpoint(state)
                    state, episodes, report = self.trainer.advance(state)
                    self._monitor.record(state.steps, episodes, report)
                    if self._monitor.is_timed:
                        show(self._monitor.status())
            except (RunError, UsageError) as error:
                if not state.rollouts:
                    raise
                with contextlib.suppress(OSError):
                    self._summarise("failed")
                    # The rollout is half done, so there is no whole state, but the policy is sound.
                    if not isinstance(error, Diverged):
                        self._monitor.flush()
                        self._save_policy(state)
                raise

    def _ending(self, state: RunState) -> Ending | None:
        patience = self._settings.patience
        if self._evaluation_is_due(state):  # it was interrupted, and is made on resuming
            return "interrupted"
        if patience and self._standing.since_best >= patience:
            return "plateau"
        return self._goal_reached(state) or ("interrupted" if self.interrupted() else None)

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
            if points:
                self._log.scalars(state.steps, points)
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
        self.trainer.policy(state).save(self.folder.policy("last"))

    def _check_weights(self, state: RunState) -> None:
        weights = jax.tree.leaves((state.learning.learner.agent.params, state.learning.network))
        if not all(np.isfinite(array).all() for array in weights):
            raise Diverged("a weight", state.steps)

    def _finish(self, state: RunState, ending: Ending) -> Result:
        if ending != "interrupted":  # which would leave a point that an unbroken run lacks
            self._monitor.flush()
        self._checkpoint(state)
        return self._summarise(ending)

    def _summarise(self, ending: Ending) -> Result:
        figures = dataclasses.asdict(self._monitor.status())
        self.folder.write_summary(figures | {"ending": ending})
        return Result(**figures, ending=ending, run_dir=self.folder.path)


def _score_in(policy: Path) -> float:
    try:
        return arrays.load(policy)[0]["score"]
    except arrays.Damaged:
        return -np.inf
