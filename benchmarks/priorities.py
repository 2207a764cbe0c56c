"""What priorities add to a DQN update, with a million steps in replay."""

import argparse
import time
from collections.abc import Callable

import jax
import numpy as np
from timing import compare, heading, make_trainer, row

from playfield.envs.sources import EnvSource


def updates_per_second(env: str, prioritised: bool, updates: int) -> Callable[[], float]:
    trainer = make_trainer("dqn", env, replay={"capacity": 1_000_000, "prioritised": prioritised})
    state, clock = trainer.init(), trainer.clock(0)
    learning = state.learning
    _, rollout, _ = trainer.collector.collect(learning.behaviour(clock), state.collector)

    def learn(_: int, learning: object) -> object:
        return trainer.learn(learning, rollout, clock, np.int32(0))[0]

    # One real rollout, stored until the ring is full.
    rollouts = trainer.ring.length // trainer.config.agent.rollout_length + 1
    learning = jax.jit(
        lambda start: jax.lax.fori_loop(0, rollouts, learn, start), donate_argnums=0
    )(learning)

    def timed() -> float:
        nonlocal learning
        started = time.monotonic()
        learning, _ = jax.block_until_ready(
            trainer.learn(learning, rollout, clock, np.int32(updates))
        )
        return updates / (time.monotonic() - started)

    timed()
    return timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__ + " On Atari it needs 15 GB.")
    parser.add_argument("--envs", nargs="+", default=["PongNoFrameskip-v4", "CartPole-v1"])
    given = parser.parse_args()

    heading("Env", "Uniform, updates/s", "Prioritised, updates/s", "Ratio")
    for env in given.envs:
        updates = 50 if EnvSource.of(env).is_atari else 2_000
        timers = [updates_per_second(env, prioritised, updates) for prioritised in (False, True)]
        row(env, compare(*timers, repeats=9))
        del timers


if __name__ == "__main__":
    main()
