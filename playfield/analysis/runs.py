"""Finding runs, and reading from each what a comparison needs."""

import functools
import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from playfield.agents import AGENTS, agent_class
from playfield.envs import atari
from playfield.errors import UsageError
from playfield.rundir.folder import SCORE_EPISODES, RunFolder, read_toml
from playfield.training.settings import FREE, Layer, RunSettings, as_layer, defaults, without_env_id

POINTS = 200  # on a curve
HEADER = "step,return,length,seconds"
# What makes another task of an env, so that scores cannot be set side by side.
RULES = "sticky_actions", "noop_max", "fire_reset", "max_episode_steps", "kwargs", "wrappers"
FINISHED = "budget", "score", "plateau", "stopped"
UNSEEN = "seed", "seeds", "log_every", "eval_every", "eval_episodes"


@dataclass(frozen=True, order=True)
class Task:
    protocol: str  # runs are never pooled over two of these
    env: str

    def __str__(self) -> str:
        return f"{self.env} ({self.protocol})" if self.protocol else self.env


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    env_id: str
    task: Task
    seed: int
    settings: Layer = field(repr=False)  # all that matter, but for the task and the seed
    ending: str
    score: float
    length: int  # in steps
    steps: np.ndarray = field(repr=False)  # at each point of the curve
    seconds: np.ndarray = field(repr=False)
    returns: np.ndarray = field(repr=False)

    @property
    def is_finished(self) -> bool:
        return self.ending in FINISHED


def find_runs(paths: Iterable[str | Path]) -> list[RunFolder]:
    """Each path is a run, or a folder with runs anywhere in it."""
    found: dict[Path, RunFolder] = {}
    for path in paths:
        top = Path(path).expanduser()
        folders = [
            RunFolder(file.parent)
            for file in sorted(top.rglob("config.toml"))
            if not any(part.startswith(".") for part in file.relative_to(top).parts)
        ]
        # A set of seeds has settings and no log, and so has many a folder that is no run at all.
        runs = [each for each in folders if each.episodes.exists() or each.checkpoints.exists()]
        if not runs:
            RunFolder.existing(top)
            raise UsageError(f"{top} has no episodes.csv, so it is not a run that has begun.")
        found |= {run.path.resolve(): run for run in runs}
    return list(found.values())


def read_run(folder: RunFolder) -> Run | None:
    """None if no episode has ended yet."""
    layer = as_layer(read_toml(folder.config))
    if not {("env", "id"), ("agent", "name")} <= layer.keys():
        raise UsageError(f"{folder.config} does not name its agent and env.")
    summary = folder.read_summary()
    if folder.summary.exists() and not summary:
        raise UsageError(f"{folder.summary} is damaged. `playfield resume` writes it again.")
    ending = str(summary.get("ending"))
    steps, returns, _, seconds = _episodes(folder.episodes, ending in FINISHED).T
    if ending in FINISHED and len(steps) < summary.get("episodes", 0):
        raise UsageError(
            f"{folder.episodes} is damaged: it has {len(steps):,} of the run's "
            f"{summary['episodes']:,} episodes."
        )
    if not len(steps):
        return None
    # Each point is a mean of the episodes since the one before, and of at least the usual number.
    ends = np.unique(
        np.linspace(min(SCORE_EPISODES, len(steps) // 4 + 1), len(steps), POINTS)
        .round()
        .astype(int)
    )
    starts = (ends - max(SCORE_EPISODES, len(steps) // POINTS)).clip(0)
    sums = np.cumsum(np.r_[0, returns])
    apart = FREE | {("", key) for key in UNSEEN} | {("env", key) for key in RULES}
    if ("", "patience") in layer:  # evaluations then decide where it ends
        apart -= {("", "eval_every"), ("", "eval_episodes")}
    return Run(
        folder.path,
        str(layer["env", "id"]),
        _task(layer),
        RunSettings(seed=layer.get(("", "seed"), 0)).seed,
        {
            place: value
            for place, value in (_defaults(None) | without_env_id(layer)).items()
            if place not in apart
        },
        ending,
        float(returns[-SCORE_EPISODES:].mean()),
        int(summary.get("steps", steps[-1])),
        steps[ends - 1],
        seconds[ends - 1],
        (sums[ends] - sums[starts]) / (ends - starts),
    )


def fill_in_newer_settings(runs: list[Run]) -> None:
    """An agent's defaults take JAX to load, so they are read only where a run lacks a setting."""
    for name in AGENTS:
        own = [run.settings for run in runs if run.settings["agent", "name"] == name]
        recorded = set().union(*own)
        for settings in own:
            for place in recorded - settings.keys():
                if place in (usual := _defaults(name)):
                    settings[place] = usual[place]


@functools.cache
def _defaults(agent: str | None) -> Layer:
    usual = defaults(agent_class(agent) if agent else None)
    return {place: value for place, value in usual.items() if value is not None}


def _task(layer: Layer) -> Task:
    env = {key: layer.get(("env", key)) for key in RULES}
    env_id = str(layer["env", "id"])
    parts = [env[key] for key in ("kwargs", "wrappers") if env[key] not in (None, "{}", "[]")]
    if atari.is_atari(env_id):
        parts += atari.describe(env["sticky_actions"], env["noop_max"], env["fire_reset"])
    if env["max_episode_steps"] not in (None, atari.is_atari(env_id) and atari.LONGEST_GAME):
        parts += [f"cut at {env['max_episode_steps']} steps"]
    name = atari.game_of(env_id) if atari.is_atari(env_id) else env_id
    return Task(", ".join(map(str, parts)), name)


def _episodes(path: Path, is_finished: bool) -> np.ndarray:
    try:
        header, _, body = path.read_text("utf-8-sig").partition("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read {path}: {error}.") from None
    if header and header.replace('"', "").replace(" ", "") != HEADER:
        raise UsageError(f"{path} is damaged: it starts with {header!r:.80}, not {HEADER}.")
    if not is_finished:  # its last line may be half written
        body = body[: body.rfind("\n") + 1]
    if (table := _parsed(body)) is not None:
        if (np.diff(table[:, 0]) < 0).any():
            raise UsageError(f"{path} is damaged: its steps are not in order.")
        return table
    number, line = next(
        (number, line) for number, line in enumerate(body.split("\n"), 2) if _parsed(line) is None
    )
    raise UsageError(
        f"{path} is damaged: line {number} is {line!r:.80}, not four numbers. Remove it."
    )


def _parsed(lines: str) -> np.ndarray | None:
    if not lines.strip("\n"):
        return np.zeros((0, 4))
    try:
        table = np.loadtxt(io.StringIO(lines), delimiter=",", quotechar='"', comments=None, ndmin=2)
    except ValueError:
        return None
    return table if table.shape[1] == 4 and np.isfinite(table).all() else None
