"""Rollouts hold what really happened, at every episode boundary."""

import jax
import numpy as np
import probes
import pytest
from helpers import PROBES, assert_trees_close, collect, joined, make_trainer

from playfield.agents.base import unroll

ONE_ENV = {"agent": {"rollout_length": 8}, "env": {"num_envs": 1}}
LSTM = {"memory": "lstm", "memory_size": 8}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (probes.Counter, {}),
        (lambda: probes.Counter(cut=True), {}),
        (f"{PROBES}:Counter", {}),
        ("probes:Counter", {"kwargs": {"length": 50}, "max_episode_steps": 3}),
        ("probes:probes/Counter-v0", {}),
        ("CartPole-v1", {"max_episode_steps": 3}),
        ("Pong", {"max_episode_steps": 3}),
        ("PongNoFrameskip-v4", {"max_episode_steps": 3}),
    ],
    ids=["class", "factory", "file", "module", "own id", "Gymnasium id", "sticky", "classic"],
)
def test_ten_episodes_of_three_steps_are_thirty_steps(env, settings):
    trainer = make_trainer(
        "a2c",
        env,
        agent={"rollout_length": 8},
        env={"num_envs": 1} | settings,
        network={"torso": "mlp", "width": 4},
    )
    state, trajectories, episodes = collect(trainer, 5)
    assert state.steps == 30
    assert [(e.step, e.length) for e in episodes] == [(3 * n, 3) for n in range(1, 11)]
    assert sum(trajectory.is_step.sum() for trajectory in trajectories) == 30
    for trajectory in trajectories:
        assert not (trajectory.is_step & trajectory.timestep.first[1:]).any()


@pytest.mark.parametrize(
    ("terminated", "truncated", "discount"), [(True, False, 0), (False, True, 1), (True, True, 0)]
)
def test_the_final_observation_is_a_row_and_termination_wins(terminated, truncated, discount):
    class Ends(probes.Counter):
        def step(self, action):
            obs, reward, over, _, info = super().step(action)
            return obs, reward, over and terminated, over and truncated, info

    rows = joined(collect(make_trainer("a2c", Ends, **ONE_ENV), 1)[1]).timestep
    assert rows.obs["numbers"].ravel().tolist() == [0, 1, 2, 3] * 2
    assert rows.reward.ravel().tolist() == [0, 1, 2, 3] * 2
    assert rows.discount.ravel().tolist() == [1, 1, 1, discount] * 2
    assert rows.first.ravel().tolist() == [True, False, False, False] * 2
    assert rows.last.ravel().tolist() == [False, False, False, True] * 2


def test_an_array_that_the_env_reuses_is_copied():
    class Reuses(probes.Counter):
        array = np.zeros(1, np.float32)

        def _observation(self):
            self.array[0] = self.time
            return self.array

    rows = joined(collect(make_trainer("a2c", Reuses, **ONE_ENV), 2)[1]).timestep
    assert rows.obs["numbers"].ravel().tolist() == [0, 1, 2, 3] * 4


def test_a_stack_is_padded_with_the_first_frame_and_never_shows_an_earlier_episode():
    class FromOne(probes.Counter):
        def see(self):
            return self.time + 1

    trainer = make_trainer("a2c", FromOne, **ONE_ENV | {"env": {"num_envs": 1, "frame_stack": 3}})
    stacks = joined(collect(trainer, 1)[1]).timestep.obs["numbers"].reshape(8, 3)
    assert stacks.tolist() == [[1, 1, 1], [1, 1, 2], [1, 2, 3], [2, 3, 4]] * 2


@pytest.mark.parametrize("cut", [False, True])
def test_memory_is_cleared_after_either_ending(cut):
    trainer = make_trainer("ppo", lambda: probes.Counter(cut=cut), network=LSTM, **ONE_ENV)
    values = joined(collect(trainer, 2)[1]).extras["value"].reshape(4, 4)
    assert len(set(values[0])) == 4
    assert (values == values[0]).all()


@pytest.mark.parametrize("memory", ["rnn", "gru", "lstm", "transformer"])
def test_one_unroll_equals_the_single_steps_that_the_actor_took(memory):
    deep = {"memory_window": 3, "memory_depth": 2} if memory == "transformer" else {}
    network = LSTM | {"memory": memory, "shared": True} | deep
    trainer = make_trainer("ppo", probes.Cue, network=network, agent={"rollout_length": 7})
    state, trajectories, _ = collect(trainer, 4)
    network, params, _ = state.learning.behaviour(None)
    for trajectory in trajectories:
        outputs = jax.jit(unroll)(network, params, trajectory)
        assert_trees_close(outputs["value"], trajectory.extras["value"], 1e-5)


@pytest.mark.parametrize(
    ("env", "length", "network"),
    [
        (probes.Cue, 5, LSTM),
        (probes.Cue, 16, LSTM | {"dropout": 0.3}),
        (probes.Aim, 16, {}),
        (
            probes.Pixels,
            2,
            {"torso": "dqn2013", "dropout": 0.3, "random_shift": 4, "layer_norm": True},
        ),
    ],
)
def test_ppos_ratio_is_one_until_its_first_step(env, length, network):
    one_step = {"rollout_length": length, "minibatch_size": 8 * length, "epochs": 1}
    trainer = make_trainer("ppo", env, network=network, agent=one_step | {"clip": 1e-5})
    state = trainer.init()
    for _ in range(6):  # the weights and the input statistics both move in between
        state, _, report = trainer.advance(state)
        assert report.sums["policy/clip_fraction"] == 0
