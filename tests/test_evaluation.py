"""Saved policies, and scoring them."""

import itertools
import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import probes
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from helpers import (
    PROBES,
    assert_trees_close,
    events,
    logged_episodes,
    make_trainer,
    outcome,
    save_untrained,
)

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


def test_eval_gives_an_interval_and_on_atari_a_human_normalised_score(run):
    save_untrained("a2c", "Pong", network={"torso": "mlp", "width": 4})
    result = json.loads(run("eval run --episodes 3 --json --sample --env.max-episode-steps 150"))
    half = 4.3027 * np.std(result["returns"], ddof=1) / 3**0.5
    assert result["interval"] == pytest.approx(
        [result["mean"] - half, result["mean"] + half], abs=1e-3
    )
    assert result["human_normalised"] == pytest.approx((result["mean"] + 20.7) / (14.6 + 20.7))


def test_a_batch_acts_as_each_env_would_alone():
    spaces = (
        Dict(a=Box(-1, 1, (2,)), b=Discrete(3)),
        Dict(pick=Discrete(9, start=1), push=Box(0, 1)),
    )
    envs = gym.vector.SyncVectorEnv([lambda: probes.Echo(*spaces)] * 3)
    envs.envs[1].actions.append(None)  # staggers the episodes
    save_untrained(
        "a2c", lambda: probes.Echo(*spaces), network={"memory": "gru"}, env={"frame_stack": 2}
    )
    together, *alone = (playfield.load("run") for _ in range(4))
    (observations, _), first, ended = envs.reset(seed=0), np.ones(3, bool), np.zeros(3, bool)
    for _ in range(12):
        actions = together.act_batch(observations, first=first)
        for env, policy in enumerate(alone):
            if first[env]:
                policy.reset()
            own = policy.act({key: part[env] for key, part in observations.items()})
            assert_trees_close({key: part[env] for key, part in actions.items()}, own, 1e-5)
        observations, _, terminated, _, _ = envs.step(actions)
        first, ended = ended, terminated
    with pytest.raises(playfield.UsageError, match="remembers 3 envs, and got 1"):
        together.act(spaces[0].sample())


@pytest.mark.parametrize("env", ["CartPole-v1", "jax/CartPole-v1"])
def test_a_callback_sees_the_curves_and_stops_a_run_that_can_go_on(env):
    def watch(point):
        points.append(point)
        return point.steps >= 2_000

    points = []
    stopped = train(env, steps=6_000, callback=watch)
    assert stopped.ending == "stopped"
    assert 2_000 <= stopped.steps < 3_200
    assert playfield.resume("run", callback=points.append).ending == "budget"
    logged = events("run").Scalars("loss/total")
    assert [point.steps for point in points] == [point.step for point in logged]
    assert points[0].metrics["loss/total"] == pytest.approx(logged[0].value)
    train(env, "whole", steps=6_000)
    assert outcome("run") == outcome("whole")


def test_a_callback_that_raises_loses_nothing_and_only_true_stops():
    with pytest.raises(KeyError, match="typo"):
        train("CartPole-v1", steps=6_000, callback=lambda point: point.metrics["typo"])
    assert playfield.load("run").act([0, 0, 0, 0]) in (0, 1)
    assert playfield.resume("run", callback=lambda point: 17).ending == "budget"
