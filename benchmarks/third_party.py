"""PPO with default settings on other people's envs, beside random play.

pip install minigrid highway-env flappy-bird-gymnasium minatar popgym gym-anytrading
pip install "gymnasium[mujoco]"
"""

import tempfile
from typing import Any

import playfield

# The env, the steps and the constructor's arguments.
TASKS: list[tuple[str, int, dict[str, Any]]] = [
    ("minigrid:MiniGrid-DoorKey-5x5-v0", 60_000, {}),
    ("minatar.gym:BaseEnv", 50_000, {"game": "breakout"}),
    ("flappy_bird_gymnasium:FlappyBird-v0", 200_000, {"use_lidar": False}),
    ("popgym:popgym-HigherLowerEasy-v0", 100_000, {}),
    ("gym_anytrading:stocks-v0", 100_000, {}),
    ("Hopper-v5", 100_000, {}),
    ("highway_env:highway-fast-v0", 4_000, {}),
]


def main() -> None:
    print("| Env | Steps | Random | Trained |\n|---|---|---|---|")
    for env, steps, kwargs in TASKS:
        settings = {"kwargs": kwargs}
        random = playfield.check(env, env_settings=settings).facts["random"].split()[1]
        with tempfile.TemporaryDirectory() as folder:
            playfield.train(
                "ppo", env, steps=steps, env_settings=settings, run_dir=folder, quiet=True
            )
            trained = playfield.evaluate(folder, episodes=10).mean
        print(f"| `{env}` | {steps:,} | {random} | {trained:,.4g} |", flush=True)


if __name__ == "__main__":
    main()
