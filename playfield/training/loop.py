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
from playfield.actors.seeds import Stream
from playfield.envs.base import VectorEnv
from playfield.errors import Diverged, RunError, UsageError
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
        self._best_score, self._evaluated_at = -math.inf, 0
        self._saved_at = time.monotonic()

    def run(self, show: Callable[[Status], None]) -> Result:
        with contextlib.ExitStack() as undo, contextlib.closing(self._log):
            # A run that fails in its first iteration holds nothing, and must not use up its name.
            undo.callback(self._folder.discard)
            state = self._advance(self._trainer.init())
            undo.pop_all()
            jax.block_until_ready(state.learning)
            self._monitor.start_timing()  # everything is compiled now
            try:
                self._between_iterations(state)
                while (ending := self._ending(state)) is None:
                    state = self._advance(state)
                    self._between_iterations(state)
                    show(self._monitor.status())
                return self._finish(state, ending)
            except Diverged:
                self._summarise("failed")
                raise
            except (RunError, UsageError):  # the env failed, and the policy is sound
                self._finish(state, "failed")
                raise

    def _advance(self, state: RunState) -> RunState:
        state, episodes, report = self._trainer.advance(state)
        self._monitor.record(state.steps, episodes, report)
        return state

    def _ending(self, state: RunState) -> Ending | None:
        target = self._settings.stop_at_score
        if self._interrupted():
            return "interrupted"
        if target is not None and self._monitor.has_reached(target):
            return "score"
        return "budget" if state.steps >= self._settings.steps else None

    def _between_iterations(self, state: RunState) -> None:
        period = self._settings.eval_every
        ending = self._ending(state) in ("budget", "score")
        if period and (ending or state.steps // period > self._evaluated_at // period):
            self._evaluate(state)
            self._evaluated_at = state.steps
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
            int(Stream.SELECTION.seeds(self._settings.seed, 1)[0]),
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

    def _finish(self, state: RunState, ending: Ending) -> Result:
        self._monitor.flush()
        self._save(state, "last")
        return self._summarise(ending)

    def _summarise(self, ending: Ending) -> Result:
        figures = dataclasses.asdict(self._monitor.status())
        self._folder.write_summary(figures | {"ending": ending})
        return Result(**figures, ending=ending, run_dir=self._folder.path)
