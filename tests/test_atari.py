"""The two protocols, and what Playfield relies on ale-py to do."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from helpers import collect, joined, make_trainer, open_envs

import playfield
from playfield.actors.evaluation import evaluation_envs, play_episodes
from playfield.envs.sources import EnvSource

TINY = {"torso": "mlp", "width": 2}


def test_frames_have_the_plain_strides_that_a_gpu_copies_quickly():
    frames = open_envs("pong", num_envs=2).reset(np.arange(2)).obs["image_0"]
    assert frames.strides == np.empty(frames.shape, np.uint8).strides


def spy_on_ale(envs, monkeypatch):
    """The `info` of each step that the emulator takes."""
    infos, step = [], envs._ale.step

    def noting(actions):
        result = step(actions)
        infos.append(result[-1])
        return result

    monkeypatch.setattr(envs._ale, "step", noting)
    return infos


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("pong", "ALE/Pong-v5"),
        ("ms_pacman", "ALE/MsPacman-v5"),
        ("Q*bert", "ALE/Qbert-v5"),
        ("ale/pong-v5", "ALE/Pong-v5"),
        ("PongNoFrameskip-v4", "PongNoFrameskip-v4"),
        ("CartPole-v1", "CartPole-v1"),
        ("Blackjack-v1", "Blackjack-v1"),  # Gymnasium's card game, and not ALE's
    ],
)
def test_names(typed, meant):
    assert EnvSource.of(typed).id == meant


@pytest.mark.parametrize("name", ["ALE/Pong-v5", "PongNoFrameskip-v4"])
def test_a_step_is_four_frames(name, monkeypatch):
    envs = open_envs(name)
    infos = spy_on_ale(envs, monkeypatch)
    envs.reset(np.int32([0]))
    for _ in range(10):
        envs.step(np.int32([0]))
    assert np.diff([info["episode_frame_number"][0] for info in infos]).tolist() == [4] * 9


@pytest.mark.parametrize(("name", "sticky"), [("ALE/Pong-v5", True), ("PongNoFrameskip-v4", False)])
def test_only_v5_has_sticky_actions(name, sticky):
    envs = open_envs(name, num_envs=2, noop_max=0)
    envs.reset(np.int32([1, 2]))
    frames = np.array(
        [envs.step(np.int32([2 + step % 2] * 2)).obs["image_0"] for step in range(100)]
    )
    assert (frames[:, 0] != frames[:, 1]).any() == sticky


def test_frames_equal_gymnasiums_so_that_a_policy_works_there():
    ours = open_envs("Pong", sticky_actions=0)
    game = gym.make("ALE/Pong-v5", frameskip=1, repeat_action_probability=0)
    theirs = gym.wrappers.AtariPreprocessing(game, noop_max=0)
    ours.reset(np.int32([0]))
    theirs.reset(seed=0)
    for action in np.random.default_rng(0).integers(6, size=(50, 1)):
        assert (ours.step(action).obs["image_0"][0, ..., 0] == theirs.step(action[0])[0]).all()


def test_three_lives_are_one_episode_with_the_unclipped_score(monkeypatch):
    trainer = make_trainer(
        "a2c",
        "BreakoutNoFrameskip-v4",
        env={"num_envs": 1},
        agent={"rollout_length": 8},
        network=TINY,
    )
    frames = np.zeros((1, 1, 84, 84), np.uint8)
    script = iter([(7, 3), (0, 2), (20, 2), (0, 1), (100, 1), (0, 0), (0, 3), (0, 3)])

    def step(actions):
        reward, lives = np.array(next(script))[:, None]
        return frames, reward, lives == 0, np.array([False]), {"lives": lives}

    monkeypatch.setattr(trainer.collector.envs, "_lives", np.array([3]))
    monkeypatch.setattr(trainer.collector.envs._ale, "step", step)
    _, trajectories, episodes = collect(trainer, 1)
    assert [(episode.score, episode.length) for episode in episodes] == [(127, 6)]
    rows = joined(trajectories).timestep
    assert rows.reward.ravel().tolist() == [0, 1, 0, 1, 0, 1, 0, 0]
    assert rows.discount.ravel().tolist() == [1, 1, 0, 1, 0, 1, 0, 1]
    assert np.flatnonzero(rows.last).tolist() == [6]


@pytest.mark.parametrize(
    ("name", "zeros"), [("SpaceInvadersNoFrameskip-v4", 3), ("SpaceInvaders", 1)]
)
def test_a_real_game_goes_on_after_a_lost_life_and_pays_in_full(name, zeros):
    envs, rng = open_envs(name), np.random.default_rng(0)
    rows = [envs.reset(np.int32([0]))]
    while not rows[-1].last:
        rows.append(envs.step(rng.integers(6, size=1)))
    assert sum(row.discount[0] == 0 for row in rows) in (zeros, zeros + (zeros > 1))
    assert max(row.reward[0] for row in rows) >= 5


def test_breakout_without_firing_is_cut_at_108_000_frames(monkeypatch):
    trainer = make_trainer("a2c", "Breakout", env={"num_envs": 1}, network=TINY)
    recorded = trainer.config.as_toml()["env"]
    assert (recorded["fire_reset"], recorded["max_episode_steps"]) == (False, 27_000)
    policy = trainer.policy(trainer.init())
    monkeypatch.setattr(policy, "step", lambda recall, *_: (recall, None, np.int32([0])))
    envs = evaluation_envs(EnvSource.of("Breakout"), trainer.config.env, episodes=1)
    infos = spy_on_ale(envs, monkeypatch)
    result = play_episodes(policy, envs, episodes=1, seed=0)
    assert (result.returns, result.lengths, result.cut) == ([0], [27_000], [True])
    assert infos[-1]["episode_frame_number"][0] == 108_000


def test_an_action_out_of_range_raises_where_ale_would_hang():
    envs = open_envs("Pong")
    envs.reset(np.int32([0]))
    with pytest.raises(playfield.RunError, match="not all in Discrete"):
        envs.step(np.int32([6]))


def test_a_policy_takes_single_frames_or_gymnasiums_stacks():
    playfield.train("a2c", "Pong", steps=80, run_dir="run", network=TINY, quiet=True)
    single, stacked = playfield.load("run"), playfield.load("run")
    game = gym.wrappers.AtariPreprocessing(gym.make("ALE/Pong-v5", frameskip=1))
    env = gym.wrappers.FrameStackObservation(game, 4)
    stack, _ = env.reset(seed=0)
    for _ in range(30):
        assert single.value(stack[-1]) == stacked.value(stack)
        action = single.act(stack[-1])
        assert stacked.act(stack) == action
        stack = env.step(action)[0]


def test_a_quiet_run_prints_nothing_even_as_its_process_ends():
    """ALE reports any emulator that is still alive then."""
    line = "train a2c Pong --steps 1 --env.num-envs 1 --network.torso mlp --network.width 4 --quiet"
    done = subprocess.run([sys.executable, "-m", "playfield", *line.split()], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
