"""How PPO's seeds share a machine, and what ten times as many cost."""

import argparse
import functools
import tempfile
from concurrent.futures import ThreadPoolExecutor

from timing import heading, playfield_run, playfield_speed, row, spread

import playfield

SHARED = {"CartPole-v1": 150_000, "ALE/Qbert-v5": 10_000}  # the steps of each seed
MANY = {"CartPole-v1": 30_000, "jax/CartPole-v1": 300_000}


def command(env: str, steps: int, seeds: int) -> list[str]:
    return ["ppo", env, "--preset", "fast", "--steps", str(steps), "--seeds", str(seeds)]


def on_threads(env: str, steps: int) -> float:
    def speed(seed: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return playfield.train(
                "ppo", env, preset="fast", steps=steps, seed=seed, run_dir=folder, quiet=True
            ).steps_per_second

    with ThreadPoolExecutor(2) as threads:
        return sum(threads.map(speed, range(2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = range(parser.parse_args().repeats)

    heading("Two seeds, steps/s", "As processes", "As threads", "In turn")
    for env, steps in SHARED.items():
        ways = (
            functools.partial(playfield_speed, *command(env, steps, 2)),
            functools.partial(on_threads, env, steps),
            functools.partial(playfield_speed, *command(env, steps, 1)),
        )
        turns = [[way() for way in ways] for _ in repeats]
        row(env, *(spread(list(speeds), ",.0f") for speeds in zip(*turns, strict=True)))

    heading("Seconds, as a whole process", "Steps a seed", "2 seeds", "20 seeds")
    for env, steps in MANY.items():
        seconds = (
            [playfield_run(*command(env, steps, seeds))["seconds"] for _ in repeats]
            for seeds in (2, 20)
        )
        row(env, f"{steps:,}", *(spread(each, ".1f") for each in seconds))


if __name__ == "__main__":
    main()
