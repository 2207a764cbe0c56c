"""Prints Sample Factory's steps/s for ppo GAME STEPS. Its Atari defaults are RL Zoo's settings."""

import sys
import tempfile
import time

from sample_factory.algo.runners.runner import AlgoObserver, Runner
from sample_factory.train import make_runner
from sf_examples.atari.train_atari import parse_atari_args, register_atari_components

FRAMES_PER_STEP = 4


class Stopwatch(AlgoObserver):
    """Notes when each iteration's updates have been made."""

    def __init__(self) -> None:
        self.times: dict[int, float] = {}

    def on_training_step(self, runner: Runner, training_iteration_since_resume: int) -> None:
        self.times.setdefault(runner.env_steps.get(0, 0) // FRAMES_PER_STEP, time.monotonic())


def main(game: str, steps: int) -> None:
    register_atari_components()
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "env": f"atari_{game.removesuffix('NoFrameskip-v4').lower()}",
            "train_dir": folder,
            "train_for_env_steps": FRAMES_PER_STEP * (steps + 1024),
            "device": "cpu",
            "num_workers": 2,
            "num_envs_per_worker": 4,
            "normalize_input": False,
            "serial_mode": True,  # its learner otherwise keeps to one core
        }
        _, runner = make_runner(parse_atari_args([f"--{k}={v}" for k, v in options.items()]))
        runner.register_observer(stopwatch := Stopwatch())
        runner.init()
        runner.run()
    (first, began), *_, (last, ended) = (each for each in stopwatch.times.items() if each[0])
    print((last - first) / (ended - began))


if __name__ == "__main__":
    main(sys.argv[2], int(sys.argv[3]))
