"""What each agent scores on small tasks with default settings.

LunarLander needs `pip install "gymnasium[box2d]"`.
"""

import argparse
import tempfile
from pathlib import Path

import playfield
from playfield.agents import AGENTS

CUE = f"{Path(__file__).parents[1]}/tests/probes.py:Cue"
DISCRETE = [agent for agent in AGENTS if agent != "sac"]
# For each task: its env, the score to reach, and its runs as agent, memory and any other budget.
TASKS = {
    "CartPole": ("CartPole-v1", 475, [(agent, None, None) for agent in DISCRETE]),
    "Cue": (
        CUE,
        0.95,
        [(agent, "lstm", None) for agent in DISCRETE]
        + [("ppo", memory, None) for memory in ("rnn", "gru", "transformer")],
    ),
    "Acrobot": ("Acrobot-v1", -90, [("ppo", None, 300_000), ("dqn", None, None)]),
    "Pendulum": ("Pendulum-v1", -200, [("ppo", None, None), ("sac", None, None)]),
    "LunarLander": ("LunarLander-v3", 200, [("ppo", None, 1_000_000)]),
}


def score(agent: str, env: str, memory: str | None, steps: int | None, seed: int) -> float:
    network = {"memory": memory} if memory else {}
    enough = 1 if env == CUE else None  # 20 right answers in a row
    with tempfile.TemporaryDirectory() as run:
        playfield.train(
            agent,
            env,
            steps=steps,
            seed=seed,
            network=network,
            stop_at_score=enough,
            run_dir=run,
            quiet=True,
        )
        return playfield.evaluate(run, episodes=100).mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[4, 5, 6, 7, 8])
    given = parser.parse_args()

    print("| Task | Agent | Memory | Aim | Scores |\n|---|---|---|---|---|")
    for task in given.tasks:
        env, aim, runs = TASKS[task]
        for agent, memory, steps in runs:
            if agent in given.agents:
                scores = [f"{score(agent, env, memory, steps, seed):.3g}" for seed in given.seeds]
                print(
                    f"| {task} | {agent} | {memory or ''} | {aim} | {', '.join(scores)} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
