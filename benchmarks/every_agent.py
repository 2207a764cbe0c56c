"""Steps/s of every agent and memory at the `fast` preset, and at ten times the usual sizes."""

import argparse
from typing import Any

from timing import heading, make_trainer, row, steady_speed

from playfield.agents import AGENTS

SIZES: dict[str, dict[str, Any]] = {
    "usual": {},
    "10x envs": {"env": {"num_envs": 80}},
    "10x observation": {"env": {"frame_stack": 10}},
    "10x replay": {"replay": {"capacity": 1_000_000}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=["agents", "memories", "sizes"])
    parser.add_argument("--game", default="ALE/Qbert-v5")
    parser.add_argument("--seconds", type=float, default=2)
    given = parser.parse_args()

    def speed(agent: str, env: str, /, **tables: Any) -> str:
        if (agent == "sac" and env == given.game) or (agent == "ppo" and "replay" in tables):
            return ""
        env = "Pendulum-v1" if agent == "sac" else env
        return (
            f"{steady_speed(make_trainer(agent, env, preset='fast', **tables), given.seconds):,.0f}"
        )

    envs, pair = ("CartPole-v1", given.game), ("ppo", "dqn")
    if "agents" in given.tables:
        heading("Agent", "CartPole-v1 (sac: Pendulum-v1)", given.game)
        for agent in AGENTS:
            row(agent, *(speed(agent, env) for env in envs))
    if "memories" in given.tables:
        heading("Memory", "ppo, CartPole-v1", "dqn, CartPole-v1", f"ppo, {given.game}")
        for memory in "rnn", "gru", "lstm", "transformer":
            cases = ("ppo", envs[0]), ("dqn", envs[0]), ("ppo", envs[1])
            row(memory, *(speed(*case, network={"memory": memory}) for case in cases))
    if "sizes" in given.tables:
        heading("Size, on CartPole-v1", *pair)
        for size, tables in SIZES.items():
            row(size, *(speed(agent, envs[0], **tables) for agent in pair))


if __name__ == "__main__":
    main()
