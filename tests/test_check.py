"""`playfield check`."""

import random

import numpy as np
import probes
import pytest
from gymnasium.spaces import Box
from helpers import PROBES

import playfield
from playfield.commands import check


def test_a_sound_env_is_described(run):
    printed = run("check Pendulum-v1")
    for expected in "Box(-2.0, 2.0", "MLP 2x64", "steps/s", "return -1", "repeats", "No problem":
        assert expected in printed
    assert "reinforce, a2c, ppo, impala, sac\n" in printed


def test_masks_are_obeyed():
    report = playfield.check(probes.Masked)
    assert report.ok and not report.advice
    assert "with the env's mask" in report.facts["actions"]


class Unseeded(probes.Counter):
    def see(self):
        return random.random()


class OutOfBounds(probes.Counter):
    observation_space = Box(5, 6, (1,), np.float32)


@pytest.mark.parametrize(
    ("env", "edit"),
    [
        (Unseeded, "self.np_random"),
        (OutOfBounds, "widen the Box"),
        (lambda: probes.Counter(-1), "--env.max-episode-steps"),
    ],
)
def test_advice_comes_with_its_edit(env, edit, monkeypatch):
    monkeypatch.setattr(check, "EPISODE_CAP", 100)
    report = playfield.check(env)
    assert report.ok
    assert [edit in advice for advice in report.advice] == [True]


def test_a_fault_late_in_an_episode_is_found(run):
    report = playfield.check(probes.Breaks, env_settings={"kwargs": {"how": "raise"}})
    assert "step 50" in str(report) and 'raise KeyError("the valve' in str(report)
    line = f"""check {PROBES}:Breaks --env.kwargs '{{"how": "nan"}}'"""
    assert "cannot be trained" in run(line, status=1)
    assert "Did you mean CartPole-v1" in run("check Cartpole-v1", status=2)
