"""Trials of several seeds each, and then the winner beside the untuned settings on fresh seeds."""

import statistics
from collections.abc import Callable
from pathlib import Path

import optuna
import tomli_w
from optuna.trial import TrialState

from playfield import stats
from playfield.errors import Diverged, RunError, UsageError
from playfield.rundir.folder import output_file
from playfield.training.loop import Callback, Result, Snapshot
from playfield.training.settings import Config, Layer, as_layer, as_tables
from playfield.tuning.study import Study
from playfield.tuning.verdict import Verdict, in_words

RUNGS = 4  # times in each run at which a trial may be pruned


class Search:
    def __init__(
        self,
        study: Study,
        chosen: Layer,
        resolve: Callable[[Layer], Config],
        train: Callable[[Config, Path, Callback | None], Result],
        say: Callable[[str], None],
    ) -> None:
        self._study, self._chosen, self._resolve, self._train = study, chosen, resolve, train
        self._say, self._run = say, resolve(chosen).run

    def run_trials(self, total: int) -> None:
        for trial in self._study.share(total):
            score, outcome = None, "pruned"
            try:
                config = self._resolve(self._chosen | self._study.settings_of(trial))
                folder = self._study.folder_of(trial.number)
                scores = _scores(self._train(config, folder, self._pruner(trial)))
                score = statistics.fmean(scores)
                outcome = f"{stats.readable(score)} ({', '.join(map(stats.readable, scores))})"
            except optuna.TrialPruned:
                pass
            except (Diverged, UsageError) as error:  # the settings are at fault, and not the env
                trial.set_user_attr("error", outcome := f"failed: {error}")
            self._study.tell(trial, score)
            self._say(f"Trial {trial.number}: {in_words(trial.params)}\n  {outcome}")

    def confirm(self, seeds: int) -> Verdict:
        """The best of many noisy scores is too high, so the winner is scored again."""
        if not (complete := self._study.trials(TrialState.COMPLETE)):
            reason = self._study.trials(TrialState.PRUNED)[-1].user_attrs.get("error")
            raise RunError(f"no trial ran to its end. The last one {reason}")
        best = max(complete, key=lambda trial: trial.values[0])
        winner, first = self._study.settings_of(best), self._run.seed + (self._run.seeds or 1)
        fresh = as_layer({"seed": first, "seeds": seeds})
        with self._study.lock("confirm"):
            settings = as_layer(self._resolve(self._chosen | winner).as_toml())
            kept = {("agent", "name"), ("", "preset"), *self._chosen, *winner} - fresh.keys()
            with output_file(file := self._study.path / "best.toml") as scratch:
                tables = as_tables({place: settings[place] for place in settings if place in kept})
                scratch.write_text(tomli_w.dumps(tables), "utf-8")
            scores = self._retrained(f"trial-{best.number}", winner | fresh)
            untuned = self._retrained("untuned", fresh)
        return Verdict(best.number, best.params, best.values[0], scores, untuned, file)

    def _retrained(self, name: str, changes: Layer) -> list[float]:
        """Empty if a seed diverged."""
        config = self._resolve(self._chosen | changes)
        self._say(f"Training {name} on {config.run.seeds} fresh seeds.")
        try:
            return _scores(
                self._train(config, self._study.path / f"{name}-x{config.run.seeds}", None)
            )
        except Diverged:
            return []

    def _pruner(self, trial: optuna.Trial) -> Callback:
        """Judges by the mean of all scores so far, so that no one unlucky moment ends a trial."""
        seen: dict[tuple[int, int], float] = {}

        def callback(point: Snapshot) -> None:
            place = point.seed, min(RUNGS * point.steps // self._run.steps, RUNGS)
            if place[1] and place not in seen and point.score is not None:
                seen[place] = point.score
                trial.report(statistics.fmean(seen.values()), len(seen) - 1)
                if len(seen) < RUNGS * (self._run.seeds or 1) and trial.should_prune():
                    raise optuna.TrialPruned

        return callback


def _scores(result: Result) -> list[float]:
    scores = [run.score for run in result.runs if run.score is not None]
    if len(scores) < len(result.runs):
        raise UsageError("no episode ended, so there is no score. Raise --steps.")
    return scores
