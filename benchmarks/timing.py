"""What the benchmarks of speed share."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path


def playfield_speed(*words: str) -> float:
    """The steps/s of `playfield train WORDS`, in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "playfield", "train", *words, "--run-dir", folder]
        subprocess.run([*command, "--quiet"], check=True)
        return json.loads(Path(folder, "summary.json").read_text())["steps_per_second"]


def peer_speed(python: str, script: str, *words: str) -> float:
    """What a script in this folder prints last."""
    command = [python, str(Path(__file__).with_name(script)), *words]
    return float(subprocess.check_output(command, text=True).split()[-1])


def compare(ours: Callable[[], float], theirs: Callable[[], float], repeats: int) -> str:
    """Both speeds and their ratio, as cells. Taking turns spreads the machine's drift over both."""
    turns = [(theirs(), ours()) for _ in range(repeats)]
    cells = (
        _spread([mine for _, mine in turns], ",.0f"),
        _spread([other for other, _ in turns], ",.0f"),
        _spread([mine / other for other, mine in turns], ".2f"),
    )
    return " | ".join(cells)


def _spread(values: list[float], style: str) -> str:
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"
