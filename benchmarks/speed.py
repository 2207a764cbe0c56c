"""Training speed beside the fastest peer, both at RL Zoo's settings."""

import argparse
import functools
import sys

from timing import compare, peer_speed, playfield_speed

SB3, CONTRIB, SBX = "stable_baselines3", "sb3_contrib", "sbx"
# The peer, and the steps timed.
ATARI = {"ppo": (SB3, 12_288), "a2c": (SB3, 24_000), "dqn": (SB3, 4_000), "qrdqn": (CONTRIB, 3_000)}
CARTPOLE = {
    "ppo": (SBX, 100_000),
    "a2c": (SB3, 100_000),
    "dqn": (SBX, 50_000),
    "qrdqn": (CONTRIB, 15_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="has the peers installed")
    parser.add_argument("--agents", nargs="+", choices=ATARI, default=list(ATARI))
    parser.add_argument("--env", default="PongNoFrameskip-v4", help="a game, or CartPole-v1")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()

    print("| Agent | Peer | Playfield, steps/s | Peer, steps/s | Ratio |\n|---|---|---|---|---|")
    for agent in given.agents:
        peer, steps = (CARTPOLE if given.env == "CartPole-v1" else ATARI)[agent]
        options = ["--preset", "published", "--steps", str(steps)]
        if agent.endswith("dqn"):  # timed as it runs after its warm-up
            options += ["--agent.learning-starts", "0", "--replay.capacity", "100_000"]
        ours = functools.partial(playfield_speed, agent, given.env, *options)
        theirs = functools.partial(
            peer_speed, given.peer_python, "stable_baselines.py", peer, agent, given.env, str(steps)
        )
        print(f"| {agent} | {peer} | {compare(ours, theirs, given.repeats)} |", flush=True)


if __name__ == "__main__":
    main()
