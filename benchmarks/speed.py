"""Training speed beside a peer, both at RL Zoo's settings."""

import argparse
import functools
import sys

from timing import CONTRIB, SB3, SBX, compare, heading, peer_figure, playfield_speed, row

# The fastest peer, and the steps timed.
ATARI = {
    "ppo": (SB3, 6_144),
    "ppo-lstm": (CONTRIB, 4_096),
    "a2c": (SB3, 12_000),
    "dqn": (SB3, 2_000),
    "qrdqn": (CONTRIB, 1_500),
}
CARTPOLE = {
    "ppo": (SBX, 100_000),
    "a2c": (SB3, 100_000),
    "dqn": (SBX, 30_000),
    "qrdqn": (CONTRIB, 10_000),
}
SCRIPTS = {"tianshou": "tianshou_peer.py", "sample_factory": "sample_factory_peer.py"}


def options(case: str) -> list[str]:
    words = ["--preset", "published", *["--network.memory", "lstm"] * case.endswith("lstm")]
    if case.endswith("dqn"):  # timed as it runs after its warm-up
        words += ["--agent.learning-starts", "0", "--replay.capacity", "100_000"]
    return words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="has the peers installed")
    parser.add_argument("--peer", choices=[SB3, SBX, *SCRIPTS], help="in place of the fastest")
    parser.add_argument("--agents", nargs="+", choices=ATARI)
    parser.add_argument("--env", default="QbertNoFrameskip-v4", help="a game, or CartPole-v1")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()

    cases = CARTPOLE if given.env == "CartPole-v1" else ATARI
    heading("Agent", "Peer", "Playfield, steps/s", "Peer, steps/s", "Ratio")
    for case in given.agents or cases:
        peer, steps = given.peer or cases[case][0], str(cases[case][1])
        agent = case.removesuffix("-lstm")
        ours = functools.partial(
            playfield_speed, agent, given.env, *options(case), "--steps", steps
        )
        script = [SCRIPTS[peer]] if peer in SCRIPTS else ["stable_baselines.py", "speed", peer]
        theirs = functools.partial(peer_figure, given.peer_python, *script, case, given.env, steps)
        row(case, peer, compare(ours, theirs, given.repeats))


if __name__ == "__main__":
    main()
