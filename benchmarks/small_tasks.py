"""What each agent scores on Gymnasium's small tasks with default settings.

LunarLander needs `pip install "gymnasium[box2d]"`.
"""

import argparse
import tempfile

import playfield

# Agent, env, steps and the score to reach.
TASKS = [
    ("reinforce", "CartPole-v1", 300_000, 475),
    ("a2c", "CartPole-v1", 300_000, 475),
    ("ppo", "CartPole-v1", 100_000, 475),
    ("dqn", "CartPole-v1", 100_000, 475),
    ("ppo", "Acrobot-v1", 300_000, -90),
    ("ppo", "Pendulum-v1", 100_000, -200),
    ("ppo", "LunarLander-v3", 1_000_000, 200),
    ("dqn", "Acrobot-v1", 100_000, -90),
]


def score(agent: str, env: str, steps: int, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        playfield.train(agent, env, steps=steps, seed=seed, run_dir=folder, quiet=True)
        return playfield.evaluate(folder, episodes=100).mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", default=[env for _, env, _, _ in TASKS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[4, 5, 6])
    given = parser.parse_args()

    print("| Agent | Env | Steps | Aim | Scores |\n|---|---|---|---|---|")
    for agent, env, steps, aim in TASKS:
        if env in given.envs:
            scores = ", ".join(f"{score(agent, env, steps, seed):.0f}" for seed in given.seeds)
            print(f"| {agent} | {env} | {steps:,} | {aim} | {scores} |", flush=True)


if __name__ == "__main__":
    main()
