"""`Policy.act` beside Stable-Baselines3's `predict`, and other verbs at two sizes."""

import argparse
import contextlib
import functools
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import psutil
from timing import PLAYFIELD, compare, heading, peer_figure, row

import playfield

ENVS = {"mlp": "CartPole-v1", "nature": "BreakoutNoFrameskip-v4"}


def calls_a_second(policy: playfield.Policy) -> float:
    observation = policy.spaces.observations.space.sample()
    return 200 / min(timeit.repeat(lambda: policy.act(observation), number=200))


def write_runs(like: Path, folder: Path, count: int, episodes: int) -> Path:
    """Ten seeds of each of some settings."""
    rng, steps = np.random.default_rng(0), np.arange(1, episodes + 1)
    table = np.column_stack([100 * steps, rng.normal(steps**0.5), 0 * steps + 100, steps / 50])
    folder.mkdir()
    np.savetxt(
        log := folder / "log",
        table,
        "%d,%.15g,%d,%.2f",
        header="step,return,length,seconds",
        comments="",
    )
    for index in range(count):
        (run := folder / str(index)).mkdir()
        config = (like / "config.toml").read_text().replace("seed = 0", f"seed = {index % 10}")
        (run / "config.toml").write_text(
            config.replace("epochs = 20", f"epochs = {1 + index // 10}")
        )
        shutil.copy(like / "summary.json", run)
        shutil.copy(log, run / "episodes.csv")
    return folder


def verb(label: str, line: str) -> None:
    """Memory is that of the process and its children, which for a video is ffmpeg."""
    started, sizes = time.monotonic(), []
    with psutil.Popen([*PLAYFIELD, *line.split()], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                sizes.append(sum(each.memory_info().rss for each in [process, *process.children()]))
            time.sleep(0.05)
    assert not process.returncode
    row(label, f"{time.monotonic() - started:.1f}", f"{max(sizes) / 1e6:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="has the peers installed")
    # Found before the folder changes, and not resolved, since a venv's python is a link.
    peer = parser.parse_args().peer_python
    python = str(Path(shutil.which(peer) or peer).absolute())

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        heading("Network", "`act`, calls/s", "`predict`, calls/s", "Ratio")
        for name, env in ENVS.items():
            playfield.train("ppo", env, preset="published", steps=1, run_dir=name, quiet=True)
            ours = functools.partial(calls_a_second, playfield.load(name))
            theirs = functools.partial(peer_figure, python, "stable_baselines.py", "predict", env)
            row(name, compare(ours, theirs, 3))

        heading("Command", "Seconds", "Peak MB")
        for count, episodes in (10, 1_000), (100, 100_000):
            runs = write_runs(Path("mlp"), Path(f"runs-{count}"), count, episodes)
            verb(
                f"`compare --out`, {count} runs of {episodes:,} episodes",
                f"compare {runs} --out out",
            )
        for episodes in 20, 2_000:
            verb(f"`eval`, {episodes:,} episodes of CartPole", f"eval mlp --episodes {episodes}")
        for name in ENVS:
            verb(f"`export`, {name}", f"export {name} --out a.onnx")
        # Nobody serves the ball, so the game lasts until its limit.
        endless = "--env.fire-reset false --env.sticky-actions 1 --env.max-episode-steps"
        for steps, out in (2_700, "a.mp4"), (27_000, "a.mp4"), (270, "a.gif"), (2_700, "a.gif"):
            verb(
                f"`video`, {steps:,} steps of Atari, {out[-3:]}",
                f"video nature --out {out} {endless} {steps}",
            )


if __name__ == "__main__":
    main()
