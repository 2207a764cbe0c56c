"""Training speed on Atari beside Stable-Baselines3, both at RL Zoo's settings.

The two take turns, each in a new process, so that a drift in the machine's speed hits both.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

# Steps timed, and what differs from the `published` preset. DQN is timed as it runs after warm-up.
WORK = {
    "ppo": (12_288, []),
    "a2c": (24_000, []),
    "dqn": (4_000, ["--agent.learning-starts", "0"]),
}


def time_playfield(agent: str, game: str) -> float:
    steps, options = WORK[agent]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "playfield", "train", agent, game, "--steps", str(steps)]
        subprocess.run([*command, *options, "--run-dir", folder, "--quiet"], check=True)
        return json.loads(Path(folder, "summary.json").read_text())["steps_per_second"]


def time_peer(agent: str, game: str, python: str) -> float:
    script = Path(__file__).with_name("stable_baselines.py")
    command = [python, str(script), agent, game, str(WORK[agent][0])]
    return float(subprocess.check_output(command, text=True).split()[-1])


def spread(values: list[float], style: str) -> str:
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="has stable-baselines3")
    parser.add_argument("--agents", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--game", default="PongNoFrameskip-v4")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()

    print("| Agent | Playfield, steps/s | Stable-Baselines3, steps/s | Ratio |\n|---|---|---|---|")
    for agent in given.agents:
        ours, theirs = [], []
        for _ in range(given.repeats):
            theirs.append(time_peer(agent, given.game, given.peer_python))
            ours.append(time_playfield(agent, given.game))
        ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
        cells = agent, spread(ours, ",.0f"), spread(theirs, ",.0f"), spread(ratios, ".2f")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
