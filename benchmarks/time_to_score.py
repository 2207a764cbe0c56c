"""Whole processes, from the command to a score, beside the peers."""

import argparse
import os
import sys
import tempfile
import time

from timing import SB3, SBX, heading, peer_figure, playfield_run, row, spread

PONG, PEERS_STEPS = "PongNoFrameskip-v4", 75_000


def pong(python: str, seeds: range) -> None:
    heading("Seed", "Score", "Steps", "Seconds", "Peer's seconds for 75,000 steps", "Ratio")
    for seed in seeds:
        theirs = PEERS_STEPS / peer_figure(
            python, "stable_baselines.py", "speed", SB3, "ppo", PONG, 4_096
        )
        words = "ppo", PONG, "--preset", "fast", "--stop-at-score", "18", "--seed", str(seed)
        run = playfield_run(*words)
        ours = run["seconds"]
        row(
            seed,
            run["score"],
            f"{run['steps']:,}",
            round(ours),
            round(theirs),
            f"{ours / theirs:.2f}",
        )


def cartpole(python: str, seeds: range) -> None:
    seconds: dict[str, list[float]] = {}
    for seed in seeds:
        for peer in SB3, SBX:
            started = time.monotonic()
            peer_figure(python, "stable_baselines.py", "solve", peer, seed)
            seconds.setdefault(peer, []).append(time.monotonic() - started)
        with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
            for cache in "cold", "warm":
                run = playfield_run(
                    "ppo", "CartPole-v1", "--stop-at-score", "475", "--seed", str(seed)
                )
                assert run["ending"] == "score"
                seconds.setdefault(f"playfield, {cache} cache", []).append(run["seconds"])
    heading("Library", "Seconds")
    for name, each in seconds.items():
        row(name, spread(each, ".1f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["pong", "cartpole"])
    parser.add_argument("--peer-python", default=sys.executable, help="has the peers installed")
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    task = pong if given.task == "pong" else cartpole
    task(given.peer_python, range(given.seed, given.seed + given.seeds))


if __name__ == "__main__":
    main()
