"""What two workers gain on an env that burns 2 ms of CPU time a step."""

import functools
import time

import gymnasium as gym
from timing import compare, playfield_speed


class Slow(gym.Wrapper):
    def step(self, action: int) -> tuple:
        done = time.thread_time() + 0.002
        while time.thread_time() < done:
            pass
        return self.env.step(action)


def main() -> None:
    words = "ppo", "CartPole-v1", "--steps", "5000", "--env.wrappers", f"{__file__}:Slow"
    speed = functools.partial(playfield_speed, *words, "--env.workers")
    print("| Two workers, steps/s | One process, steps/s | Ratio |\n|---|---|---|")
    print(f"| {compare(lambda: speed('2'), lambda: speed('0'), repeats=3)} |")


if __name__ == "__main__":
    main()
