"""Kills training with SIGKILL at random moments, and compares each run with an unbroken one."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers import outcome

# Checkpoints come so often that about half of the time goes to saving them.
COMMON = ["CartPole-v1", "--steps", "30000", "--checkpoint-every", "700", "--eval-every", "9000"]
RUNS = [
    ["ppo", *COMMON, "--agent.rollout-length", "32"],
    ["dqn", *COMMON, "--replay.capacity", "5000", "--agent.update-every", "16"],
]


def start(words: list[str], folder: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "playfield", "train", *words, "--run-dir", str(folder)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def train_with_kills(words: list[str], folder: Path, rng: random.Random) -> tuple[int, int]:
    """How often the run was killed before it finished, and how often in the middle of a save."""
    kills = in_saves = 0
    while True:
        with start(words, folder) as process:
            assert process.stdout is not None
            # Most kills wait until training has begun; the rest fall in restoring and compiling.
            awaited = b"%" if rng.random() < 0.85 else b"run "
            next((line for line in process.stdout if awaited in line), None)
            time.sleep(rng.uniform(0, 3))
            process.kill()
        if process.returncode >= 0:
            assert process.returncode == 0, "training failed"
            return kills, in_saves
        kills += 1
        in_saves += any(folder.glob("checkpoints/*tmp*")) or any(folder.rglob(".partial-*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    given, rng = parser.parse_args(), random.Random(0)
    kills = in_saves = runs = 0
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{scratch}/cache"  # for quick restarts
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        for words in RUNS:
            start(words, Path(scratch, words[0])).communicate()
        while kills < given.kills:
            words, folder = RUNS[runs % len(RUNS)], Path(scratch, str(runs))
            more, more_in_saves = train_with_kills(words, folder, rng)
            if outcome(folder) != outcome(Path(scratch, words[0])):
                sys.exit(f"run {runs} ({words[0]}) differs from the unbroken one.")
            kills, in_saves, runs = kills + more, in_saves + more_in_saves, runs + 1
            print(f"{runs} runs are equal, after {kills} kills, {in_saves} in saves.", flush=True)


if __name__ == "__main__":
    main()
