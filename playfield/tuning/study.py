"""An Optuna study in a folder, which any number of processes share and any of them may abandon.

A process holds a lock on the trial that it runs. The system frees it however the process ends.
"""

import contextlib
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.storages import journal
from optuna.trial import FrozenTrial, TrialState

from playfield.errors import RunError, UsageError
from playfield.rundir.folder import writable
from playfield.training.settings import Layer
from playfield.tuning.space import Space

JOURNAL = "study.log"


class Study:
    def __init__(self, path: Path, space: Space, question: dict[str, Any], seed: int) -> None:
        """`question` is all that makes trials comparable. A study that asks another is refused."""
        self.path, self._space, self._seed = path, space, seed
        if path.is_file() or (not (path / JOURNAL).exists() and any(path.glob("[!.]*"))):
            raise UsageError(f"{path} is in use, and holds no study. Choose another --study-dir.")
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._turn = self.lock("turn")
        question = question | {f"the search of {name}": repr(space[name]) for name in space}
        with writable(path), self._turn:
            # Optuna's own lock is a file that outlives a killed process.
            lock: Any = self.lock("journal")
            try:
                self._study = optuna.create_study(
                    storage=journal.JournalStorage(
                        journal.JournalFileBackend(str(path / JOURNAL), lock)
                    ),
                    pruner=optuna.pruners.MedianPruner(n_warmup_steps=2, n_min_trials=3),
                    study_name="playfield",
                    direction="maximize",
                    load_if_exists=True,
                )
            except (LookupError, TypeError, ValueError) as error:
                raise UsageError(f"{path / JOURNAL} is damaged ({error!r:.200}).") from None
            if not (asked := self._study.user_attrs.get("question")):
                self._study.set_user_attr("question", asked := question)
        for key in sorted(asked.keys() | question.keys()):
            if asked.get(key) != question.get(key):
                raise UsageError(
                    f"{path} holds another study: {key} is {asked.get(key, 'not set')} there, and "
                    f"{question.get(key, 'not set')} here. Choose another --study-dir."
                )

    def lock(self, name: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path / ".locks" / name)

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=states)

    def settings_of(self, trial: optuna.Trial | FrozenTrial) -> Layer:
        """Only from our own space: a stranger's study must not name code to import."""
        if trial.distributions != self._space:
            raise RunError(
                f"{self.path / JOURNAL} is damaged: trial {trial.number} is not in the space."
            )
        return {name.rpartition(".")[::2]: value for name, value in trial.params.items()}

    def folder_of(self, number: int) -> Path:
        return self.path / f".trial-{number}"

    def share(self, total: int) -> Iterator[optuna.Trial]:
        """This process's trials, each of which it must `tell` of. Ends once all have been run."""
        while True:
            with contextlib.ExitStack() as held:
                with self._turn:
                    running = [
                        trial
                        for trial in self.trials(TrialState.RUNNING)
                        if not self._retried(trial)
                    ]
                    begun = len(
                        self.trials(TrialState.RUNNING, TrialState.COMPLETE, TrialState.PRUNED)
                    )
                    if trial := begun < total and self._ask():
                        held.enter_context(self.lock(f"trial-{trial.number}"))
                        held.callback(shutil.rmtree, self.folder_of(trial.number), True)
                if trial:
                    yield trial
                elif running:
                    held.enter_context(self.lock(f"trial-{running[0].number}"))
                else:
                    return

    def tell(self, trial: optuna.Trial, score: float | None) -> None:
        self._study.tell(trial, score, TrialState.PRUNED if score is None else TrialState.COMPLETE)

    def _ask(self) -> optuna.Trial:
        # Seeded by the count of trials, so that no other process, nor a later one, repeats a draw.
        count = len(self._study.get_trials(deepcopy=False))
        with warnings.catch_warnings(action="ignore"):
            seed = hash((self._seed, count)) % 2**32
            self._study.sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
            return self._study.ask(self._space)

    def _retried(self, trial: FrozenTrial) -> bool:
        """Queues a trial again if its process has gone."""
        try:
            with self.lock(f"trial-{trial.number}").acquire(blocking=False):
                if trial.number in [each.number for each in self.trials(TrialState.RUNNING)]:
                    self._study.tell(trial.number, state=TrialState.FAIL)
                    self._study.enqueue_trial(trial.params)
                shutil.rmtree(self.folder_of(trial.number), ignore_errors=True)
        except filelock.Timeout:
            return False
        return True
