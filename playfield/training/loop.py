"""Runs a trainer to its end. Logging, evaluating and saving happen between iterations."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import jax
import numpy as np

from playfield.actors.evaluation import play_episodes
from playfield.envs.base import VectorEnv
from playfield.errors import Diverged, RunError
from playfield.rundir.folder import RunFolder
from playfield.rundir.log import RunLog
from playfield.training.monitor import Monitor, Status
from playfield.training.trainer import RunState, Trainer

SAVE_SECONDS = 60
Ending = Literal["budget", "score", "interrupted", "failed"]


@dataclass(frozen=True)
class Result(Status):
    """What `summary.json` holds, and where."""

    ending: Ending
    run_dir: Path


class Loop:
    def __init__(
        self,
        trainer: Trainer,
        folder: RunFolder,
        evaluation_envs: VectorEnv | None,
        started: float,
        interrupted: Callable[[], bool],
    ) -> None:
        self._trainer, self._folder, self._settings = trainer, folder, trainer.config.run
        self._evaluation_envs, self._interrupted = evaluation_envs, interrupted
        self._log = RunLog(folder)
        self._monitor = Monitor(self._log, self._settings.log_every, started)
        self._best_score = -math.inf
        self._saved_at = time.monotonic()

    def run(self, show: Callable[[Status], None]) -> Result:
        with contextlib.closing(self._log):
            state = self._trainer.init()
            try:
                while (ending := self._ending(state)) is None:
                    before = state.steps
                    state, episodes, report = self._trainer.advance(state)
                    self._monitor.record(state.steps, episodes, report)
                    self._between_iterations(state, before)
                    show(self._monitor.status())
                self._monitor.flush()
                status = self._monitor.status()
                self._save(state, "last")
            except RunError as error:
                self._finish(self._monitor.status(), "failed")
                if not isinstance(error, Diverged):  # the env failed, and the policy is sound
                    self._save(state, "last")
                raise
        return self._finish(status, ending)

    def _ending(self, state: RunState) -> Ending | None:
        target = self._settings.stop_at_score
        if self._interrupted():
            return "interrupted"
        if target is not None and self._monitor.has_reached(target):
            return "score"
        return "budget" if state.steps >= self._settings.steps else None

    def _between_iterations(self, state: RunState, steps_before: int) -> None:
        if state.rollouts == 1 and self._ending(state) is None:
            jax.block_until_ready(state.learning)
            self._monitor.restart_timing()  # everything is compiled now
        period = self._settings.eval_every
        if period and state.steps // period > steps_before // period:
            self._evaluate(state)
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self._save(state, "last")
            self._saved_at = time.monotonic()

    def _evaluate(self, state: RunState) -> None:
        assert self._evaluation_envs is not None
        self._check_weights(state)
        began = time.monotonic()
        evaluation = play_episodes(
            self._trainer.policy(state),
            self._evaluation_envs,
            self._settings.eval_episodes,
            self._settings.seed,
            should_stop=self._interrupted,
        )
        if evaluation is not None:
            length = float(np.mean(evaluation.lengths))
            self._log.scalars(state.steps, {"eval/return": evaluation.mean, "eval/length": length})
            if evaluation.mean >= self._best_score:
                self._best_score = evaluation.mean
                self._save(state, "best")
        self._monitor.leave_out(time.monotonic() - began)

    def _save(self, state: RunState, checkpoint: str) -> None:
        self._check_weights(state)
        self._trainer.policy(state).save(self._folder.policy(checkpoint))

    def _check_weights(self, state: RunState) -> None:
        weights = jax.tree.leaves((state.learning.learner.agent.params, state.learning.network))
        if not all(np.isfinite(array).all() for array in weights):
            raise Diverged("a weight", state.steps)

    def _finish(self, status: Status, ending: Ending) -> Result:
        figures = dataclasses.asdict(status)
        self._folder.write_summary(figures | {"ending": ending})
        return Result(**figures, ending=ending, run_dir=self._folder.path)
