"""Searches. Where only the search is on trial, a noisy formula stands in for training."""

import re
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState

import playfield
from playfield.agents import AGENTS, agent_class
from playfield.commands import tune
from playfield.envs.sources import EnvSource
from playfield.errors import Diverged
from playfield.training.loop import Result
from playfield.training.settings import resolve
from playfield.tuning.space import search_space
from playfield.tuning.study import Study

SPACE = {"agent": {"gamma": {"low": 0.5, "high": 1}}}


@pytest.fixture
def formula(monkeypatch):
    """Sets the true score of a gamma, and gives a list of each run's gamma and seed."""

    def use(truth):
        def carry_out(launch):
            run, gamma, results = launch.config.run, launch.config.agent.gamma, []
            for seed in range(run.seed, run.seed + run.seeds):
                trained.append((gamma, seed))
                score = truth(gamma) + np.random.default_rng([seed, int(gamma * 1e9)]).normal()
                for quarter in range(1, 5) if launch.callback else []:
                    launch.callback(playfield.Snapshot(seed, run.steps * quarter // 4, score, {}))
                results.append(Result(1, 1, 1, score, 1, 1, "budget", launch.folder.path))
            return Result(1, 1, 1, None, 1, 1, "budget", launch.folder.path, tuple(results))

        trained = []
        monkeypatch.setattr(tune, "carry_out", carry_out)
        monkeypatch.setattr(tune.Launch, "assembled", lambda _: threading.Lock())
        return trained

    return use


def test_a_setting_with_no_effect_is_not_passed_off_as_a_gain(formula):
    trained = formula(lambda gamma: 0)
    verdict = playfield.tune("a2c", "CartPole-v1", space=SPACE, trials=40, confirm_seeds=20)
    winner = verdict.settings["agent.gamma"]
    assert [seed for gamma, seed in trained if gamma == winner] == list(range(23))
    assert {seed for _, seed in trained[:-40]} == {0, 1, 2}
    assert verdict.score.low < 0 < verdict.score.high < verdict.score_in_search
    assert "cannot tell the two apart" in str(verdict)


def test_a_real_effect_is_found_with_pruning_and_past_failures(formula, capsys):
    def truth(gamma):
        if gamma < 0.55:
            raise Diverged("a weight", 1)
        return -100 * abs(gamma - 0.7)

    trained = formula(truth)
    playfield.tune("a2c", "CartPole-v1", space=SPACE, trials=10)
    verdict = playfield.tune("a2c", "CartPole-v1", space=SPACE, trials=30)
    printed = capsys.readouterr().out
    assert (
        len(re.findall(r"Trial \d+:", printed)),
        "pruned" in printed,
        "diverged" in printed,
    ) == (30, True, True)
    assert len({gamma for gamma, _ in trained}) == 31
    assert len(trained) < 3 * 30
    assert verdict.settings["agent.gamma"] == pytest.approx(0.7, abs=0.03)
    assert "winner is better" in str(verdict)
    with pytest.raises(playfield.UsageError, match="another study: steps is 300000 there"):
        playfield.tune("a2c", "CartPole-v1", space=SPACE, steps=5)


SHARER = """
import os, sys, time
from pathlib import Path
from optuna.distributions import FloatDistribution
from playfield.tuning.study import Study

study = Study(Path("study"), {"x": FloatDistribution(0, 1)}, {}, 0)
for trial in study.share(6):
    print(trial.params["x"], flush=True)
    sys.stdin.readline()
"""


def test_processes_share_a_study_and_take_over_from_one_that_is_killed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SHARER], **pipes) as other:
        theirs, ours = float(other.stdout.readline()), []
        study = Study(Path("study"), {"x": FloatDistribution(0, 1)}, {}, 0)
        for trial in study.share(6):
            ours.append(trial.params["x"])
            study.tell(trial, 1.0)
            if len(ours) == 5:
                other.kill()
    assert ours.index(theirs) == 5
    assert len(set(ours)) == len(study.trials(TrialState.COMPLETE)) == 6


@pytest.mark.parametrize("agent", AGENTS)
def test_each_agent_has_a_space_without_what_is_fixed(agent):
    def settle(layer):
        return resolve(agent_class(agent), EnvSource.of("CartPole-v1"), layer)

    space = search_space(None, {("agent", "gamma"): 0.9}, settle)
    assert "agent.learning_rate" in space
    assert "agent.gamma" not in space


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gama = [0.9]", "Did you mean agent.gamma"),
        ("gamma = { low = 0.9, high = 2 }", "--agent.gamma cannot be 2"),
        ("gamma = { low = 0, high = 1, log = true }", "range of agent.gamma is impossible"),
        ("gamma = 0.9", "Give a list of choices"),
        ("", "empty"),
    ],
)
def test_a_bad_space_is_refused_before_any_work(run, line, cause):
    Path("space.toml").write_text(f"[agent]\n{line}")
    assert cause in run("tune a2c CartPole-v1 --space space.toml", 2)
    assert not Path("runs").exists()


def test_a_real_search_writes_a_config_that_repeats_the_winner(run, monkeypatch):
    monkeypatch.setattr("playfield.commands.seeds.cores", lambda: 1)
    Path("space.toml").write_text("[agent]\ngamma = [0.9]")
    run(
        "tune a2c CartPole-v1 --steps 600 --space space.toml --trials 1 "
        "--seeds 2 --confirm-seeds 3 --study-dir s"
    )
    assert tomllib.loads(Path("s/best.toml").read_text()) == {
        "steps": 600,
        "preset": "fast",
        "agent": {"name": "a2c", "gamma": 0.9},
    }
    run("train a2c CartPole-v1 --config s/best.toml --seed 4 --run-dir again")
    again, confirmed = (playfield.compare(path).groups[0] for path in ("again", "s/trial-0-x3"))
    assert again.scores[0] == confirmed.scores[2]


def test_untuned_settings_may_diverge_and_a_foreign_trial_is_refused(formula):
    def truth(gamma):
        if gamma == 0.99:
            raise Diverged("a weight", 1)
        return 0

    formula(truth)
    options = {"space": SPACE, "trials": 1, "study_dir": "s"}
    assert "untuned  diverged" in str(playfield.tune("a2c", "CartPole-v1", **options))
    storage = optuna.storages.JournalStorage(
        optuna.storages.journal.JournalFileBackend("s/study.log")
    )
    torso = {"network.torso": optuna.distributions.CategoricalDistribution(["theirs.py:T"])}
    trial = optuna.create_trial(
        value=99, params={"network.torso": "theirs.py:T"}, distributions=torso
    )
    optuna.load_study(study_name="playfield", storage=storage).add_trial(trial)
    with pytest.raises(playfield.RunError, match="not in the space"):
        playfield.tune("a2c", "CartPole-v1", **options)
