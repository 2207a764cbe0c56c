"""Several devices and several hosts, in real processes on loopback."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import assert_trees_close, logged_episodes, outcome

import playfield
from playfield.rundir import checkpoints
from playfield.rundir.folder import RunFolder

SGD = "--agent.optimiser sgd --env.num-envs 4 --quiet"
RUNS = {
    "ppo": (
        f"ppo CartPole-v1 {SGD} --steps 600 --network.memory gru --agent.rollout-length 16"
        f" --agent.minibatch-size 32 --agent.epochs 2 --agent.lag 1"
    ),
    "rainbow": (
        f"rainbow jax/Catch-v0 {SGD} --steps 400 --agent.learning-starts 200 "
        f"--agent.batch-size 7 --replay.capacity 200 --network.random-shift 1"
    ),
}
TWO_DEVICES = """
import os
import shlex, sys
import jax
jax.config.update("jax_num_cpu_devices", 2)
from playfield.commands.main import status_of
print([status_of(shlex.split(line)) for line in sys.argv[1:]])
"""


def test_two_devices_equal_one(run):
    lines = [f"train {line} --run-dir two-{name}" for name, line in RUNS.items()]
    lines += ["resume two-rainbow --steps 450 --quiet", "train ppo CartPole-v1 --env.num-envs 3"]
    done = subprocess.run(
        [sys.executable, "-c", TWO_DEVICES, *lines], capture_output=True, text=True
    )
    assert done.stdout == "[0, 0, 0, 2]\n", done.stderr
    assert "2 devices cannot share evenly. Use --env.num-envs 4" in done.stderr
    for name, line in RUNS.items():
        run(f"train {line} --run-dir {name}")
    run("resume rainbow --steps 450")
    for name in RUNS:
        assert logged_episodes(name) == logged_episodes(f"two-{name}")
        assert_trees_close(playfield.load(name).params, playfield.load(f"two-{name}").params, 1e-4)
    run("resume two-rainbow --steps 500")  # on one device


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def hosts():
    started = []

    def start(*lines, slurm=False):
        address = free_address()
        for index, line in enumerate(lines):
            job = {"JOB_ID": 1, "STEP_NODELIST": "localhost", "LOCALID": 0, "PROCID": index}
            job |= {"NTASKS": len(lines), "STEP_NUM_TASKS": len(lines)}
            env = os.environ | {f"SLURM_{key}": str(job[key]) for key in job if slurm}
            place = "" if slurm else f"--hosts.count {len(lines)} --hosts.index {index}"
            words = shlex.split(f"-m playfield {line} --hosts.coordinator {address} {place}")
            started.append(
                subprocess.Popen(
                    [sys.executable, *words], stderr=subprocess.PIPE, text=True, env=env
                )
            )
        return started[-len(lines) :]

    yield start
    for process in started:
        with process:
            process.kill()


def finish(processes, status=0):
    errors = [process.communicate(timeout=200)[1] for process in processes]
    assert [process.returncode for process in processes] == [status] * len(processes), errors
    return errors


@pytest.mark.parametrize(
    "line",
    [
        (
            "ppo CartPole-v1 --steps 2500 --checkpoint-every 500 --agent.rollout-length 16 "
            "--eval-every 1000 --eval-episodes 1"
        ),
        (
            "dqn ALE/Breakout-v5 --preset fast --env.num-envs 2 --steps 1200 "
            "--checkpoint-every 300 --agent.learning-starts 100 --agent.batch-size 4 "
            "--network.torso mlp --network.width 4 --replay.capacity 400"
        ),
    ],
    ids=["CartPole", "Atari"],
)
def test_two_hosts_survive_a_kill_and_resume_exactly(hosts, line, run):
    finish(hosts(*[f"train {line} --run-dir whole"] * 2))
    if "CartPole" in line:
        leader, other = hosts(*[f"train {line} --run-dir run"] * 2)
        while not Path("run/checkpoints/policy-last.npz").exists():
            assert leader.poll() is None
            time.sleep(0.01)
        other.kill()
        assert "another process has stopped" in finish([leader], 1)[0]
        assert "saved with --hosts.count 2" in run("resume run", 2)
    else:  # as if process 1 had been killed before its final save
        folder = RunFolder(Path(shutil.copytree("whole", "run")))
        shutil.rmtree(checkpoints.path_of(folder.of_host(1), checkpoints.steps(folder)[0]))
        folder.summary.unlink()
    finish(hosts("resume run", "resume run"))
    assert outcome("run") == outcome("whole")
    assert not list(Path("run/host_1").glob("events*"))
    assert checkpoints.steps(RunFolder(Path("run"))) == checkpoints.steps(
        RunFolder(Path("run/host_1"))
    )


def test_hosts_found_from_slurm_whose_settings_differ_are_refused(hosts):
    line = "train ppo CartPole-v1 --run-dir run"
    for errors in finish(hosts(line, f"{line} --agent.gamma 0.9", slurm=True), 2):
        assert "agent.gamma is 0.99 in process 0, and 0.9 in process 1" in errors
    assert not Path("run").exists()


@pytest.mark.parametrize("index", [0, 1])
def test_waiting_for_other_hosts_has_an_end_and_stays_on_loopback(index):
    address = free_address()
    line = (
        f"train ppo CartPole-v1 --hosts.coordinator {address} --hosts.count 2 "
        f"--hosts.index {index} --hosts.timeout 2"
    )
    process = psutil.Popen(
        [sys.executable, "-m", "playfield", *line.split()], stderr=subprocess.PIPE, text=True
    )
    listening = set()
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            listening |= {
                each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"
            }
        time.sleep(0.1)
    assert f"did not all meet at {address} in 2 seconds" in finish([process], 1)[0]
    assert {ip.removeprefix("::ffff:") for ip in listening} == (
        {"127.0.0.1"} if index == 0 else set()
    )
