"""A run that is killed, and continued in a new process, equals one that never stopped."""

import shutil
import subprocess
import sys

import exact_runs
import pytest
from exact_runs import CASES
from helpers import outcome

import playfield
from playfield.rundir import checkpoints
from playfield.rundir.folder import RunFolder


@pytest.mark.parametrize("names", [list(CASES)[::2], list(CASES)[1::2]], ids=["half", "the rest"])
def test_every_agent_resumes_bit_for_bit(names, monkeypatch, tmp_path):
    exact_runs.shorten_ataris_period(monkeypatch.setattr)
    for name in names:
        late = CASES[name]["steps"] - 250
        playfield.train(**CASES[name], run_dir=f"whole-{name}", checkpoint_every=late)
        # As if killed just before its final save, with its logs running past the checkpoint.
        folder = RunFolder(shutil.copytree(f"whole-{name}", tmp_path / name))
        final, _ = checkpoints.steps(folder)
        shutil.rmtree(checkpoints.path_of(folder, final))
        folder.summary.unlink()
    done = subprocess.run([sys.executable, exact_runs.__file__, *names], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for name in names:
        assert outcome(name) == outcome(f"whole-{name}"), name


def test_the_checkpoint_period_changes_nothing():
    for period in 300, None:
        playfield.train(
            **CASES["dqn-lstm"] | {"steps": 1_300}, run_dir=str(period), checkpoint_every=period
        )
    assert outcome("300") == outcome("None")


@pytest.mark.parametrize("name", ["impala", "rainbow"])
def test_threaded_equals_serial(name):
    for threaded in True, False:
        playfield.train(**CASES[name] | {"steps": 600}, run_dir=str(threaded), threaded=threaded)
    assert outcome("True") == outcome("False")
