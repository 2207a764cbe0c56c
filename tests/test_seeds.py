"""Several seeds with one command."""

import itertools
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import PROBES, assert_trees_close, logged_episodes, outcome
from test_jax_envs import Walk

import playfield
from playfield.errors import Spoilt
from playfield.training.fused import FusedTrainer

SMALL = "--network.width 8 --network.depth 1 --agent.optimiser sgd"


def test_a_seed_among_vmapped_ones_equals_that_seed_alone(run, monkeypatch):
    monkeypatch.setattr("playfield.commands.seeds.cores", lambda: 1)
    line = (
        f"train dqn jax/CartPole-v1 {SMALL} --agent.learning-starts 100 --agent.batch-size"
        f" 8 --steps 1500"
    )
    assert "Scores by seed" in run(f"{line} --seeds 3 --seed 4 --run-dir set")
    run(f"{line} --seed 5 --run-dir alone")
    assert (
        logged_episodes("set/seed_5") == logged_episodes("alone") != logged_episodes("set/seed_6")
    )
    assert_trees_close(playfield.load("set/seed_5").params, playfield.load("alone").params, 1e-4)
    assert Path("set/seed_5/config.toml").read_text() == Path("alone/config.toml").read_text()

    assert "nothing to do" in run(f"{line} --seeds 3 --seed 4 --run-dir set")
    assert "Name one, such as set/seed_4" in run("eval set", 2)
    result = playfield.resume("set", steps=2_000, quiet=True)
    assert [2_000 <= each.steps < 2_064 for each in result.runs] == [True] * 3


def test_host_envs_seeds_share_the_cores_and_stop_and_resume_as_one(run):
    line = f"train a2c CartPole-v1 {SMALL} --steps 12_000 --checkpoint-every 1_000"
    parent = subprocess.Popen(
        [sys.executable, "-m", "playfield", *line.split(), "--seeds", "3", "--run-dir", "set"]
    )
    while not any(Path("set").glob("seed_*/checkpoints/policy-last.npz")):
        assert parent.poll() is None
        time.sleep(0.02)
    parent.send_signal(signal.SIGINT)
    assert parent.wait() == 130
    assert json.loads(Path("set/summary.json").read_text())["ending"] == "interrupted"
    run("resume set")
    for seed in 0, 2:
        run(f"{line} --seed {seed} --run-dir {seed}")
        assert outcome(f"set/seed_{seed}") == outcome(str(seed))


def test_a_seeds_failure_reaches_the_user(run):
    errors = run(f"""train a2c {PROBES}:Breaks --env.kwargs '{{"how": "raise"}}' --seeds 2""", 1)
    assert 'raise KeyError("the valve is stuck")' in errors


def test_too_many_seeds_are_refused():
    with pytest.raises(playfield.UsageError, match="Lower --seeds"):
        playfield.train("dqn", "jax/Catch-v0", seeds=1_000)


def test_when_one_vmapped_seed_fails_the_others_save(monkeypatch):
    read = FusedTrainer._failure
    calls = itertools.count()
    monkeypatch.setattr(
        FusedTrainer,
        "_failure",
        lambda *given: Spoilt("it broke") if next(calls) == 5 else read(*given),
    )
    with pytest.raises(playfield.RunError, match="seed 1: it broke"):
        playfield.train("a2c", Walk(), seeds=2, stop_at_score=99, run_dir="set", quiet=True)
    endings = [json.loads(Path(f"set/seed_{n}/summary.json").read_text())["ending"] for n in (0, 1)]
    assert endings == ["interrupted", "failed"]
    assert playfield.load("set/seed_0")


def test_a_set_that_stopped_at_a_score_can_be_extended():
    options = {"env": Walk(), "quiet": True}
    assert (
        playfield.train("a2c", seeds=2, stop_at_score=-99, run_dir="set", **options).ending
        == "score"
    )
    assert playfield.resume("set", steps=1_000, **options).steps >= 2_000
