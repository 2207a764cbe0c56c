"""The user's own envs, torsos and agents."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import probes
import pytest
from helpers import PROBES, events, make_trainer

import playfield

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_custom_env_learns(run):
    run(f"train ppo {EXAMPLES}/custom_env.py:Courier --steps 20_000 --run-dir run")
    assert events("run").Scalars("info/is_success")[-1].value > 0.95
    assert json.loads(run("eval run --json"))["mean"] > 1.5


def test_the_custom_agent_and_network_learn_and_a_stranger_runs_neither(run, monkeypatch):
    shutil.copytree(EXAMPLES, "mine")
    torso = """--network.torso mine/custom_network.py:Residual --network.kwargs '{"width": 8}'"""
    line = f"train mine/custom_agent.py:Sarsa {PROBES}:Masked {torso} --steps 3000 --run-dir run"
    assert "Residual, 228 parameters" in run(f"{line} --agent.temperature 0.3")
    assert playfield.load("run").act([1], mask=[1, 0, 1]) == 2

    monkeypatch.setenv("XDG_STATE_HOME", str(Path("stranger").resolve()))
    command = [sys.executable, "-m", "playfield", "eval", "run", "--env", f"{PROBES}:Masked"]
    assert b"not imported unasked" in subprocess.run(command, capture_output=True).stderr
    command += ["--import", "mine/custom_agent.py", "--import", "mine/custom_network.py"]
    assert b"Mean return 2 " in subprocess.check_output(command)


def test_classes_from_a_script_are_found_again():
    class Tiny(nn.Module):
        @nn.compact
        def __call__(self, inputs):
            return nn.Dense(3)(inputs)

    class Stubborn(playfield.A2C):
        def greedy(self, outputs):
            return 0 * super().greedy(outputs) + 1

    playfield.train(Stubborn, probes.Choice, steps=100, network={"torso": Tiny}, run_dir="run")
    policy = playfield.load("run")
    assert [policy.act([-1]), policy.act([1])] == [1, 1]
    assert policy.params["policy_torso"]["Dense_0"]["kernel"].shape == (1, 3)


def test_a_faulty_torso_is_named():
    class Sums(nn.Module):
        def __call__(self, inputs):
            return inputs.sum()

    with pytest.raises(playfield.UsageError, match="Sums must return one array"):
        make_trainer("ppo", probes.Choice, network={"torso": Sums})
    with pytest.raises(playfield.RunError, match="the torso Sums raised TypeError"):
        make_trainer("ppo", probes.Choice, network={"torso": Sums, "kwargs": {"size": 1}})
