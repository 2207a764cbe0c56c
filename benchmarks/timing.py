"""What the benchmarks of speed share."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from playfield.agents import agent_class
from playfield.envs.sources import EnvSource
from playfield.training.settings import as_layer, resolve

PLAYFIELD = sys.executable, "-m", "playfield"
SB3, CONTRIB, SBX = "stable_baselines3", "sb3_contrib", "sbx"


def playfield_run(*words: str) -> dict[str, Any]:
    """The summary of `playfield train WORDS`, with the seconds of its whole process."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        subprocess.run([*PLAYFIELD, "train", *words, "--run-dir", folder, "--quiet"], check=True)
        seconds = time.monotonic() - started
        return json.loads(Path(folder, "summary.json").read_text()) | {"seconds": seconds}


def playfield_speed(*words: str) -> float:
    return playfield_run(*words)["steps_per_second"]


def peer_figure(python: str, script: str, *words: object) -> float:
    return peer_figures(python, script, *words)[-1]


def peer_figures(python: str, script: str, *words: object) -> list[float]:
    """The last line that a script in this folder prints."""
    command = [python, str(Path(__file__).with_name(script)), *map(str, words)]
    done = subprocess.run(command, text=True, capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return [float(word) for word in done.stdout.splitlines()[-1].split()]


def make_trainer(agent: str, env: str, platform: str | None = None, /, **tables: Any) -> Any:
    """One that learns from the first step. `tables` are laid out as in a settings file."""
    from playfield.training.trainer import Trainer  # JAX would hold a GPU that others need

    kind, source = agent_class(agent), EnvSource.of(env)
    at_once = {("agent", "learning_starts"): 0} if "learning_starts" in kind.model_fields else {}
    config = resolve(kind, source, at_once | as_layer({"devices": 1} | tables))
    return Trainer(config, source.open(config.env), platform)


def steady_speed(
    trainer: Any, seconds: float, on_start: Callable[[], None] = lambda: None
) -> float:
    """Steps/s over whole iterations, once updates have begun."""
    import jax

    state, _, report = trainer.advance(trainer.init())
    while not report.updates and state.rollouts < 40:
        state, _, report = trainer.advance(state)
    on_start()
    before, started = state.steps, time.monotonic()
    while time.monotonic() - started < seconds:
        state, _, report = trainer.advance(state)
    jax.block_until_ready(report)
    return (state.steps - before) / (time.monotonic() - started)


def compare(ours: Callable[[], float], theirs: Callable[[], float], repeats: int) -> str:
    """Both speeds and their ratio, as cells. Taking turns spreads the machine's drift over both."""
    turns = [(theirs(), ours()) for _ in range(repeats)]
    cells = (
        spread([mine for _, mine in turns], ",.0f"),
        spread([other for other, _ in turns], ",.0f"),
        spread([mine / other for other, mine in turns], ".2f"),
    )
    return " | ".join(cells)


def spread(values: list[float], style: str) -> str:
    extremes = f" ({min(values):{style}} to {max(values):{style}})"
    return f"{statistics.median(values):{style}}" + extremes * (len(values) > 1)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")
