"""Training on a JAX CartPole beside rejax, at the same settings, with compilation left out."""

import argparse
import functools
import sys

from timing import compare, heading, peer_figure, playfield_speed, row

PLAIN = "--env.scale-rewards false --network.standardise false --network.width 64"
# As in rejax_peer.py: the options, and the steps timed for one seed.
OPTIONS = {
    "ppo": ("--preset published", 512_000),
    "dqn": (
        f"{PLAIN} --env.num-envs 10 --agent.rollout-length 1 --agent.update-every 2 "
        "--agent.batch-size 100 --agent.learning-starts 0 --agent.n-step 1 "
        "--agent.learning-rate 1e-3 --agent.target-period 200 --replay.capacity 50_000",
        30_000,
    ),
    "pqn": (
        f"{PLAIN} --env.num-envs 16 --agent.rollout-length 128 --agent.minibatch-size 128 "
        "--agent.epochs 5 --agent.dueling false --agent.optimiser adam --agent.learning-rate 3e-4 "
        "--agent.trace-lambda 0.9",
        512_000,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="has rejax installed")
    parser.add_argument(
        "--cases", nargs="+", default=["ppo:1", "ppo:8", "dqn:1", "pqn:1"], help="AGENT:SEEDS"
    )
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()

    heading("Agent", "Seeds", "Playfield, steps/s", "rejax, steps/s", "Ratio")
    for case in given.cases:
        agent, seeds = case.split(":")
        options, steps = OPTIONS[agent]
        steps //= min(int(seeds), 2)
        words = [
            *options.split(),
            "--steps",
            str(steps),
            *(["--seeds", seeds] if seeds != "1" else []),
        ]
        ours = functools.partial(playfield_speed, agent, "jax/CartPole-v1", *words)
        theirs = functools.partial(
            peer_figure, given.peer_python, "rejax_peer.py", agent, seeds, str(steps)
        )
        row(agent, seeds, compare(ours, theirs, given.repeats))


if __name__ == "__main__":
    main()
