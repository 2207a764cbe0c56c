"""Groups runs by their settings and task, and works out what can be said of the groups."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from playfield import stats, usercode
from playfield.analysis.labels import labels, short_tasks
from playfield.analysis.runs import Run, Task, fill_in_newer_settings, read_run
from playfield.envs import atari
from playfield.errors import UsageError
from playfield.rundir.folder import RunFolder
from playfield.stats import FEWEST_SEEDS, Estimate


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed."""

    label: str
    task: Task
    runs: list[Run]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.is_finished]

    @property
    def scored(self) -> list[Run]:
        """A run that has not finished would pull the others down."""
        return self.finished or self.runs

    @property
    def scores(self) -> np.ndarray:
        return np.array([run.score for run in self.scored])

    @property
    def score(self) -> Estimate:
        return stats.mean(self.scores)

    @property
    def normalised(self) -> np.ndarray | None:
        return atari.human_normalised(self.runs[0].env_id, self.scores)


class Aggregate(NamedTuple):
    statistic: str
    label: str
    other: str | None  # the settings that `label` is set against
    protocol: str
    envs: list[str]
    estimate: Estimate


ENOUGH_SEEDS = 5
INTERQUARTILE_MEAN, IMPROVEMENT = "interquartile mean", "probability of improvement"


@dataclass(frozen=True)
class Comparison:
    groups: list[Group]
    aggregates: list[Aggregate]
    notes: list[str]

    @classmethod
    def of(cls, folders: Iterable[RunFolder]) -> Comparison:
        runs, notes = [], []
        for folder in folders:
            if run := read_run(folder):
                runs.append(run)
            else:
                notes.append(f"{folder.path} is left out: no episode has ended in it.")
        if not runs:
            raise UsageError("no episode has ended in these runs, so there is nothing to compare.")
        fill_in_newer_settings(runs)
        by_seed: dict[tuple[Task, str], dict[int, Run]] = collections.defaultdict(dict)
        runs.sort(key=lambda run: (not run.is_finished, -run.steps[-1]))
        tasks = short_tasks({run.task for run in runs})
        for run, label in zip(runs, labels(runs), strict=True):
            if (kept := by_seed[tasks[run.task], label].setdefault(run.seed, run)) is not run:
                notes.append(f"{run.path} is left out: it repeats {kept.path}, seed and all.")
        groups = [
            Group(label, task, [seeds[seed] for seed in sorted(seeds)])
            for (task, label), seeds in sorted(by_seed.items())
        ]
        aggregates = list(_aggregates(groups))
        return cls(groups, aggregates, notes + list(_cautions(groups, aggregates)))


def _aggregates(groups: list[Group]) -> Iterator[Aggregate]:
    finished: dict[str, dict[str, dict[str, Group]]] = {}
    for group in groups:
        if group.finished:
            by_label = finished.setdefault(group.task.protocol, {})
            by_label.setdefault(group.label, {})[group.task.env] = group
    for protocol, by_label in finished.items():
        several = {label: envs for label, envs in sorted(by_label.items()) if len(envs) > 1}
        for label, envs in several.items():
            # Only games that all have finished, so that the means can be set side by side.
            games = {
                env: group.normalised
                for env, group in envs.items()
                if group.normalised is not None and all(env in each for each in several.values())
            }
            if len(games) > 1:
                estimate = stats.interquartile_mean(list(games.values()))
                yield Aggregate(INTERQUARTILE_MEAN, label, None, protocol, list(games), estimate)
        for (label, ours), (other, theirs) in itertools.combinations(several.items(), 2):
            if len(shared := [env for env in ours if env in theirs]) > 1:
                scores = ([side[env].scores for env in shared] for side in (ours, theirs))
                estimate = stats.probability_of_improvement(*scores)
                yield Aggregate(IMPROVEMENT, label, other, protocol, shared, estimate)


def _cautions(groups: list[Group], aggregates: list[Aggregate]) -> Iterator[str]:
    if few := sum(len(group.scored) < FEWEST_SEEDS for group in groups):
        yield (
            f"Too few seeds to tell in {few} of the rows: an interval needs {FEWEST_SEEDS}. "
            f"Train with --seeds {ENOUGH_SEEDS}."
        )
    if unfinished := sum(len(group.runs) - len(group.finished) for group in groups):
        yield (
            f"Unfinished runs: {unfinished}. They are in the curves, but give a score only in a "
            "row that has no finished run, and are in no statistic over several envs."
        )
    for group in groups:
        if failed := [str(run.path) for run in group.runs if run.ending == "failed"]:
            yield f"Failed, so the score of {group.label} may flatter it: {', '.join(failed)}."
    for env in sorted({group.task.env for group in groups}):
        if not usercode.is_importable(env):
            yield f"Only the name of {env} is recorded. Runs on two envs of that name count as one."
    if aggregates and FEWEST_SEEDS <= min(len(group.scored) for group in groups) < ENOUGH_SEEDS:
        yield f"With fewer than {ENOUGH_SEEDS} seeds, intervals over several envs are too narrow."
    games = [group for group in groups if group.finished and group.normalised is not None]
    if len({group.label for group in games}) < len(
        {(group.label, group.task.env) for group in games}
    ) and not any(each.statistic == INTERQUARTILE_MEAN for each in aggregates):
        yield "There is no interquartile mean: it needs two games that all settings have finished."
    for _, label, other, _, _, (_, low, high) in aggregates:
        if other and low is not None and high is not None and low <= 0.5 <= high:
            yield f"These seeds cannot tell whether {label} or {other} is better."
    protocols = {group.task.protocol for group in groups if atari.is_atari(group.runs[0].env_id)}
    if len(protocols) > 1:
        yield f"These Atari protocols are kept apart: {'; '.join(sorted(protocols))}."
