"""Each agent's steps/s at its `fast` preset, once it is learning, on a small task and on Atari."""

import argparse
import time

from playfield.agents import AGENTS, agent_class
from playfield.envs.sources import EnvSource
from playfield.training.settings import as_layer, resolve
from playfield.training.trainer import Trainer


def speed(name: str, env: str, seconds: float) -> float:
    agent, source = agent_class(name), EnvSource.of(env)
    at_once = {"learning_starts": 0} if "learning_starts" in agent.model_fields else {}
    config = resolve(agent, source, as_layer({"preset": "fast", "agent": at_once}))
    trainer = Trainer(config, source.open(config.env))
    state = trainer.init()
    while state.steps < 500:
        state = trainer.advance(state)[0]
    before, started = state.steps, time.monotonic()
    while time.monotonic() - started < seconds:
        state = trainer.advance(state)[0]
    return (state.steps - before) / (time.monotonic() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--game", default="ALE/Qbert-v5")
    parser.add_argument("--seconds", type=float, default=4)
    given = parser.parse_args()

    print(f"| Agent | CartPole-v1 (sac: Pendulum-v1) | {given.game} |\n|---|---|---|")
    for name in given.agents:
        envs = ["Pendulum-v1"] if name == "sac" else ["CartPole-v1", given.game]
        cells = " | ".join(f"{speed(name, env, given.seconds):,.0f}" for env in envs)
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
