"""Two processes with a core each, beside one process on one core. Needs Linux."""

import argparse
import functools
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import compare, heading, row


def speed(words: list[str], cores: int, is_one_run: bool = True) -> float:
    """Of a process on each core: as one run, or as separate runs, which exchange nothing."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        together = [
            "--hosts.coordinator",
            f"127.0.0.1:{free.getsockname()[1]}",
            "--hosts.count",
            str(cores),
        ]
    with tempfile.TemporaryDirectory() as folder:
        processes = []
        for index, core in enumerate(sorted(os.sched_getaffinity(0))[:cores]):
            command = [
                "taskset",
                "-c",
                str(core),
                sys.executable,
                "-m",
                "playfield",
                "train",
                *words,
            ]
            command += ["--quiet", "--run-dir", f"{folder}/{0 if is_one_run else index}"]
            command += [*together, "--hosts.index", str(index)] * is_one_run
            processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        if any([process.wait() for process in processes]):
            raise SystemExit("a process failed")
        summaries = Path(folder).glob("*/summary.json")
        return sum(json.loads(file.read_text())["steps_per_second"] for file in summaries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", default=["published", "fast"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--separate", action="store_true", help="the most that two cores can give")
    given = parser.parse_args()

    heading("Preset", "Two, steps/s", "One, steps/s", "Ratio")
    for preset in given.presets:
        steps = "8_000" if preset == "fast" else "5_000"
        words = ["ppo", "PongNoFrameskip-v4", "--preset", preset, "--steps", steps]
        two, one = (functools.partial(speed, words, cores, not given.separate) for cores in (2, 1))
        row(preset, compare(two, one, given.repeats))


if __name__ == "__main__":
    main()
