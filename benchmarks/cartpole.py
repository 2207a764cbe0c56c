"""Whether each agent solves CartPole-v1 with no options, and how long the whole command takes."""

import argparse
import subprocess
import sys
import tempfile
import time

import playfield
from playfield.agents import AGENTS

SOLVED = 475


def train_and_score(agent: str, seed: int) -> tuple[float, float]:
    """The mean of 20 evaluation episodes, and the seconds that training took."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "playfield", "train", agent, "CartPole-v1", "--quiet"]
        started = time.monotonic()
        subprocess.run([*command, "--seed", str(seed), "--run-dir", folder], check=True)
        seconds = time.monotonic() - started
        return playfield.evaluate(folder, episodes=20).mean, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    given = parser.parse_args()

    print("| Agent | Solved | Scores | Seconds |\n|---|---|---|---|")
    for agent in given.agents:
        scores, seconds = zip(*(train_and_score(agent, seed) for seed in given.seeds), strict=True)
        print(
            f"| {agent} | {sum(score >= SOLVED for score in scores)} of {len(scores)} "
            f"| {', '.join(f'{score:.0f}' for score in scores)} "
            f"| {min(seconds):.0f} to {max(seconds):.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
