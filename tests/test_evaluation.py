"""Saved policies, and scoring them."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import probes
import pytest
from helpers import PROBES, assert_trees_close, events, logged_episodes, make_trainer

import playfield
from playfield.actors import evaluation
from playfield.actors.seeds import Stream
from playfield.rundir import arrays


def train(env, run="run", **options):
    return playfield.train("a2c", env, run_dir=run, quiet=True, **{"steps": 100} | options)


def test_every_env_of_every_seed_and_of_evaluation_has_its_own_seed():
    seeds = []

    class Notes(probes.Counter):
        def reset(self, *, seed=None, options=None):
            seeds.extend([] if seed is None else [seed])
            return super().reset(seed=seed)

    for seed in 0, 1:
        train(Notes, f"run{seed}", seed=seed, env_settings={"num_envs": 4})
    assert len(seeds) == len(set(seeds)) == 8
    playfield.evaluate("run0", env=Notes)
    assert len(seeds) == len(set(seeds)) == 12


def test_a_seed_repeats_and_evaluation_changes_nothing_in_training():
    train("CartPole-v1", "plain", steps=3_000)
    train("CartPole-v1", "judged", steps=3_000, eval_every=1_000)
    train("CartPole-v1", "other", steps=3_000, seed=1)
    assert logged_episodes("plain") == logged_episodes("judged") != logged_episodes("other")
    assert_trees_close(playfield.load("plain").params, playfield.load("judged").params)

    scores = [point.value for point in events("judged").Scalars("eval/return")]
    assert len(scores) == 3
    chosen_on = Stream.SELECTION.seeds(0, 1)[0]
    best = playfield.evaluate("judged", checkpoint="best", episodes=10, seed=chosen_on)
    assert best.mean == pytest.approx(max(scores))
    assert playfield.evaluate("judged", checkpoint="best", episodes=10) != best


def test_short_episodes_are_not_favoured():
    lengths = itertools.cycle([1, 100])

    def make():
        return probes.Counter(next(lengths))

    train(make, env_settings={"num_envs": 2})
    result = playfield.evaluate("run", episodes=10, env=make)
    assert len(result.lengths) == 10
    assert np.mean(result.lengths) == 50.5


def test_an_endless_episode_is_cut_at_the_cap(monkeypatch):
    monkeypatch.setattr(evaluation, "EPISODE_CAP", 300)
    assert train(probes.Counter, env_settings={"kwargs": {"length": -1}}).score is None
    result = playfield.evaluate("run", episodes=2)
    assert (result.lengths, result.cut) == ([300, 300], [True, True])


def test_a_loaded_policy_equals_the_trained_one_and_remembers_until_reset():
    trainer = make_trainer("a2c", probes.Cue, network={"memory": "lstm"})
    state = trainer.init()
    for _ in range(3):
        state, _, _ = trainer.advance(state)
    Path("run/checkpoints").mkdir(parents=True)
    Path("run/config.toml").touch()
    trainer.policy(state).save(Path("run/checkpoints/policy-last.npz"))
    policy = playfield.load("run")

    fresh = policy.value([1, 0])
    assert fresh == policy.value([1, 0]) == trainer.policy(state).value([1, 0])
    policy.act([1, 0])
    assert policy.value([1, 0]) != fresh
    policy.reset()
    assert policy.value([1, 0]) == fresh
    assert {policy.act([0, 0], greedy=False) for _ in range(50)} == {0, 1}
    with pytest.raises(playfield.UsageError, match=r"has the shape \(3,\)"):
        policy.act([1, 2, 3])
    with pytest.raises(playfield.UsageError, match="NaN"):
        policy.act([1, np.nan])


def test_a_strangers_env_is_not_imported_until_it_is_named():
    train(f"{PROBES}:Counter")
    assert playfield.evaluate("run", episodes=1).returns == [6]
    Path("theirs.py").write_text("open('imported', 'w').close()\nfrom probes import Counter\n")
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace(PROBES.as_posix(), "theirs.py"))

    playfield.load("run").act([0])
    with pytest.raises(playfield.UsageError, match="If you trust it"):
        playfield.evaluate("run")
    assert not Path("imported").exists()
    assert playfield.evaluate("run", episodes=1, env="theirs.py:Counter").returns == [6]


def test_a_moved_run_opens_and_a_damaged_or_newer_one_is_named():
    train("CartPole-v1")
    shutil.move("run", "moved")
    assert len(playfield.evaluate("moved", episodes=3).returns) == 3
    with pytest.raises(playfield.UsageError, match="needs --eval-every"):
        playfield.load("moved", "best")
    with pytest.raises(playfield.UsageError, match="has the spaces"):
        playfield.evaluate("moved", env="Acrobot-v1")

    path = Path("moved/checkpoints/policy-last.npz")
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(playfield.UsageError, match="is damaged"):
        playfield.load("moved")
    arrays.save(path, {"format_version": arrays.FORMAT_VERSION + 1}, {})
    with pytest.raises(playfield.UsageError, match="Upgrade Playfield"):
        playfield.load("moved")


def test_a_module_is_trusted_only_where_it_was_trained_with(monkeypatch):
    train("probes:Counter")
    Path("run/probes.py").touch()
    monkeypatch.chdir("run")
    with pytest.raises(playfield.UsageError, match="If you trust it"):
        playfield.evaluate(".")
