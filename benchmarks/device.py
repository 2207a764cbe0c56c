"""Checks and times Playfield on this machine's accelerator, within 8 minutes.

On a CPU it runs at a small size.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import jax
import numpy as np
from speed import ATARI
from stopwatch import Stopwatch
from timing import (
    PLAYFIELD,
    compare,
    heading,
    make_trainer,
    peer_figures,
    playfield_run,
    row,
    steady_speed,
)

import playfield
from playfield.agents import AGENTS
from playfield.rundir import checkpoints
from playfield.rundir.folder import RunFolder

GAME, LIMIT = "PongNoFrameskip-v4", 470
FAST = "--preset fast --devices 1"
SMALL = {"env": {"num_envs": 4}, "preset": "fast"}
REPEATABLE = "XLA_FLAGS=--xla_gpu_deterministic_ops=true"


def disagreement(agent: str) -> float:
    """Between an update here and on the CPU, from one rollout, as a share of the update."""
    settings = {"optimiser": "sgd", "rollout_length": 32} | (
        {"minibatch_size": 128, "epochs": 1, "lag": 0} if agent == "ppo" else {}
    )
    here, on_cpu = (
        make_trainer(agent, GAME, kind, agent=settings, **SMALL) for kind in ("gpu", "cpu")
    )
    state, clock = here.init(), here.clock(0)
    # At first many ReLUs sit exactly on their kink, where any rounding would change the gradient.
    learner = state.learning.learner
    params = jax.tree.map(lambda leaf: leaf + 0.01 * (leaf.ndim == 1), learner.agent.params)
    nudged = state.learning._replace(
        learner=learner._replace(agent=learner.agent._replace(params=params))
    )
    rollout = here.collector.collect(nudged.behaviour(clock), state.collector)[1]
    start = jax.device_get((nudged, rollout, clock, np.int32(1)))
    weights = [jax.tree.leaves(start[0].learner.agent.params)]
    for trainer, device in (here, jax.devices()[0]), (on_cpu, jax.devices("cpu")[0]):
        arguments = jax.device_put(start, device, may_alias=False)
        network = arguments[0].network.replace(layers=trainer.learning_shapes.network.layers)
        with jax.default_matmul_precision("highest"):
            learning, _ = trainer.learn(arguments[0]._replace(network=network), *arguments[1:])
        weights.append(jax.tree.leaves(learning.learner.agent.params))
    before, ours, cpus = (np.concatenate([np.ravel(leaf) for leaf in each]) for each in weights)
    return float(np.linalg.norm(ours - cpus) / np.linalg.norm(cpus - before))


def resumes_exactly(folder: Path) -> bool:
    """In new processes, since the flag that makes a GPU repeat must be set before JAX starts."""
    whole, cut = RunFolder(folder / "whole"), RunFolder(folder / "cut")
    # A cache of its own, since another may hold kernels that were chosen without the flag.
    repeatable = [REPEATABLE, f"XDG_CACHE_HOME={folder}"] * (jax.default_backend() == "gpu")
    command = ["env", *repeatable, *PLAYFIELD]
    line = f"train ppo {GAME} {FAST} --steps 7000 --checkpoint-every 3000"
    subprocess.run([*command, *line.split(), "--quiet", "--run-dir", whole.path], check=True)
    shutil.copytree(whole.path, cut.path)
    shutil.rmtree(checkpoints.path_of(cut, checkpoints.steps(cut)[0]))
    cut.summary.unlink()
    subprocess.run([*command, "resume", cut.path, "--quiet"], check=True)
    return jax.tree.all(
        jax.tree.map(np.array_equal, *(playfield.load(run.path).params for run in (whole, cut)))
    )


def split(agent: str, seconds: float, **tables: Any) -> list[str]:
    """Steps/s, and the share of the time in each part. With a lag, learning overlaps the rest."""
    trainer = make_trainer(agent, "Pendulum-v1" if agent == "sac" else GAME, **tables)
    watch, collector = Stopwatch(jax.block_until_ready), trainer.collector
    collector.envs.step = watch.timed("emulating", collector.envs.step)
    collector.step = watch.timed("acting", collector.step)
    trainer.learn = watch.timed("learning", trainer.learn)
    speed = steady_speed(trainer, seconds, watch.restart)
    shares = (f"{watch.share(name):.0%}" for name in ("emulating", "acting", "learning"))
    return [f"{speed:,.0f}", *shares]


def beside_emulator(seconds: float) -> str:
    """PPO's `fast` preset, and the same envs under random actions."""
    trainer = make_trainer("ppo", GAME, preset="fast")
    emulator, draw = trainer.collector.envs.emulator(), np.random.default_rng(0).integers
    emulator.reset()

    def alone() -> float:
        def step() -> None:
            emulator.step(draw(emulator.single_action_space.n, size=emulator.num_envs))

        return 300 * emulator.num_envs / timeit.timeit(step, number=300)

    return compare(lambda: steady_speed(trainer, seconds), alone, 3)


def peers_split(python: str, agent: str, steps: int) -> str:
    try:
        speed, *shares = peer_figures(python, "stable_baselines.py", "split", agent, GAME, steps)
    except SystemExit as failure:
        return f"did not run: {str(failure).splitlines()[-1]}"
    return f"{speed:,.0f}: " + ", ".join(f"{share:.0%}" for share in shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="may have Stable-Baselines3")
    python, end = parser.parse_args().peer_python, time.monotonic() + LIMIT
    is_small = jax.default_backend() == "cpu"
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")

    errors = {agent: disagreement(agent) for agent in ("ppo", "dqn")}
    for agent, error in errors.items():
        print(f"An update of {agent} differs from the CPU's by {error:.1e} of its size.")
    with tempfile.TemporaryDirectory() as folder:
        print("Resuming is exact:", is_exact := resumes_exactly(Path(folder)))
    short = ["--steps", "4_000"] * is_small
    run = playfield_run("ppo", GAME, *f"{FAST} --stop-at-score 18 --seed 10".split(), *short)
    reached = "Reached +18" if run["ending"] == "score" else "Stopped short of +18"
    print(f"{reached} on Pong after {run['steps']:,} steps and {run['seconds']:.0f} s in all.")
    seconds = 0.5 if is_small else 2
    heading("PPO, steps/s", "The emulator alone", "Ratio")
    row(beside_emulator(seconds))

    cases = [(agent, "published", "float32") for agent in ("ppo", "a2c", "dqn")]
    cases += [("ppo", "fast", "bfloat16"), *((agent, "fast", "float32") for agent in AGENTS)]
    heading("Agent", "Preset", "Steps/s", "Emulating", "Acting", "Learning", "Stable-Baselines3")
    for agent, preset, precision in cases:
        if time.monotonic() > end - 30:
            row(agent, preset, "out of time")
            continue
        tables = {"preset": preset, "network": {"precision": precision}}
        cells, theirs = split(agent, seconds, **tables), ""
        if preset == "published":
            theirs = peers_split(python, agent, ATARI[agent][1] // (6 if is_small else 1))
        row(agent, preset + ", bfloat16" * (precision != "float32"), *cells, theirs)
    if not is_exact or max(errors.values()) > 0.01:
        raise SystemExit("A check failed.")


if __name__ == "__main__":
    main()
