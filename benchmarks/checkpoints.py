"""What checkpoints cost with a million Atari steps in replay, and whether memory stays flat.

It needs 8 GB of disk. Filling replay takes some minutes, and is done without updates.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from ale_py.vector_env import AtariVectorEnv

import playfield
from playfield.envs.atari import AtariEnvs
from playfield.training.saver import Saver
from playfield.training.trainer import Trainer

FULL = 1_010_000
MORE = 130_000  # so that each env is re-seeded about once
timings: dict[str, list[tuple[float, float]]] = {}


def note_times(owner: type, method: str) -> None:
    original = getattr(owner, method)

    def timed(*arguments: object, **keywords: object) -> object:
        began = time.monotonic()
        result = original(*arguments, **keywords)
        timings.setdefault(method, []).append((began, time.monotonic()))
        return result

    setattr(owner, method, timed)


def peak() -> str:
    return f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"


def fill(run: str) -> None:
    settings = playfield.DQN(learning_starts=FULL)
    replay = {"capacity": 1_000_000}
    playfield.train(
        settings, "Pong", preset="fast", steps=FULL, replay=replay, run_dir=run, quiet=True
    )
    print(f"Filling and saving: {peak()}")


def go_on(run: str) -> None:
    note_times(Saver, "save")
    note_times(Trainer, "advance")
    note_times(AtariVectorEnv, "reset")
    start = time.monotonic() - (time.time() - psutil.Process().create_time())
    playfield.resume(run, steps=FULL + MORE, quiet=True)
    resumed = timings["advance"][0][1]
    total = timings["save"][-1][1] - resumed
    saves, seeds = ([b - a for a, b in timings[key] if a > resumed] for key in ("save", "reset"))
    print(f"From the process's start to the end of its first iteration: {resumed - start:.0f} s")
    print(f"{len(saves)} saves: {sum(saves) / total:.2%} of {total:.0f} s of training")
    print(f"{len(seeds)} re-seeds, every {AtariEnvs.reseed_period} steps: {sum(seeds) / total:.2%}")
    print(f"Loading, training and saving: {peak()}")


def long_run(run: str) -> None:
    words = "dqn CartPole-v1 --steps 1e6 --checkpoint-every 20000 --quiet --run-dir"
    process = psutil.Popen([sys.executable, "-m", "playfield", "train", *words.split(), run])
    sizes = []
    while process.poll() is None:
        sizes.append(process.memory_info().rss / 1e6)
        time.sleep(1)
    fifths = ", ".join(f"{sizes[len(sizes) * part // 10]:.0f}" for part in (2, 4, 6, 8, 9))
    print(f"DQN on CartPole for 1M steps, at 20, 40, 60, 80 and 90% of its time: {fifths} MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        {"fill": fill, "go_on": go_on, "long_run": long_run}[sys.argv[1]](sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for part, run in ("fill", "atari"), ("go_on", "atari"), ("long_run", "long"):
                subprocess.run([sys.executable, __file__, part, Path(scratch, run)], check=True)
