"""Envs in worker processes."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import probes
import psutil
import pytest
from helpers import PROBES, assert_trees_close, open_envs
from test_own_envs import played

import playfield
from playfield.envs import workers
from playfield.usercode import users_traceback


@pytest.fixture(autouse=True)
def _no_process_is_left():
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before


def test_workers_give_the_same_rows_and_load_no_jax():
    class Awkward(probes.Stamped):
        lock = threading.Lock()

        def action_masks(self):
            return [1, self.time % 2]

        def step(self, action):
            info = {"lock": threading.Lock(), "jax": "jax" in sys.modules}
            return *super().step(action)[:4], info

    here = played(open_envs(Awkward, num_envs=5, workers=0, max_episode_steps=4), 40)
    with contextlib.closing(open_envs(Awkward, num_envs=5, workers=2, max_episode_steps=4)) as envs:
        assert_trees_close(played(envs, 40), here)
        assert envs.final_infos == [{"jax": 0}] * here[-1].last.sum() != []


@pytest.mark.parametrize(("delay", "in_workers"), [(0, False), (0.002, True)])
def test_workers_are_used_when_they_pay(delay, in_workers, monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)
    settings = {"num_envs": 4, "kwargs": {"delay": delay}}
    with contextlib.closing(open_envs(f"{PROBES}:Slow", **settings)) as envs:
        assert isinstance(envs, workers.WorkerEnvs) == in_workers
    # A script's own class may depend on what the script has done.
    assert not isinstance(open_envs(probes.Slow, **settings), workers.WorkerEnvs)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raise", "env [0-3], step 3 .*step raised Stuck"),
        ("exit", "the worker of envs . to . exited with status 7"),
        ("kill", "was killed by signal 9"),
        ("hang", "has not answered in 0.5 seconds"),
    ],
)
def test_a_failing_worker_is_named(how, message, monkeypatch):
    class Stuck(Exception):
        def __init__(self, *, lock):
            self.lock = lock

    class Fails(probes.Counter):
        def pay(self, action):
            if self.time == 2 and how == "raise":
                raise Stuck(lock=threading.Lock())
            if self.time == 2:
                os.kill(os.getpid(), signal.SIGKILL) if how == "kill" else None
                sys.exit(7) if how == "exit" else time.sleep(600)
            return 1.0

    monkeypatch.setattr(workers, "CLOSING_SECONDS", 2)
    with contextlib.closing(open_envs(Fails, num_envs=4, workers=2)) as envs:
        for worker in envs._workers if how == "hang" else []:
            worker._timeout = 0.5  # only now, since starting takes longer
        with pytest.raises(playfield.RunError, match=message) as failure:
            played(envs, 5)
    assert ("raise Stuck(" in users_traceback(failure.value)) == (how == "raise")


SCRIPT = """
import threading, gymnasium as gym, playfield

class Mine(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def __init__(self): self.lock = threading.Lock()
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, 1.0, True, False, {}

gym.register("Mine-v0", "__main__:Mine")
playfield.train("a2c", "Mine-v0", steps=1e9, run_dir="run", env_settings={"workers": 2})
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_script_with_no_main_guard_trains_in_workers_and_leaves_none_behind(number):
    Path("script.py").write_text(SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "script.py"], start_new_session=True, **pipes) as script:
        next(line for line in script.stdout if b"score 1.0" in line)
        children = psutil.Process(script.pid).children()
        os.killpg(script.pid, number)  # as a terminal sends Ctrl-C
        for child in children if number == signal.SIGTERM else []:  # as a cluster ends a job
            child.terminate()
        script.communicate(timeout=60)  # the workers hold its stderr for as long as they live
    assert len(children) == 2
    assert script.returncode != 0
    assert any(Path("run/checkpoints").glob("step-*")) == (number != signal.SIGKILL)
