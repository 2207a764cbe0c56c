"""Draws the learning curves of some runs: the mean return of the last 20 episodes."""

import argparse
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from playfield.training.monitor import SCORE_EPISODES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()

    figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
    for run in given.runs:
        config = tomllib.loads((run / "config.toml").read_text("utf-8"))
        steps, scores = np.loadtxt(
            run / "episodes.csv", delimiter=",", skiprows=1, usecols=(0, 1)
        ).T
        means = np.lib.stride_tricks.sliding_window_view(scores, SCORE_EPISODES).mean(1)
        label = f"{config['agent']['name'].upper()}, seed {config['seed']}"
        axes.plot(steps[-len(means) :] / 1000, means, label=label)
    axes.set(
        title=f"{config['env']['id']}, preset {config['preset']}",
        xlabel="Thousands of steps",
        ylabel=f"Mean of the last {SCORE_EPISODES} games",
        xlim=0,
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(frameon=False, loc="outside right upper")
    figure.savefig(given.out, dpi=130)


if __name__ == "__main__":
    main()
