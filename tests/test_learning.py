"""Every agent learns the true values and best actions of the probe envs."""

import numpy as np
import probes
import pytest

import playfield
from playfield.agents import AGENTS

POLICY_AGENTS = ["reinforce", "a2c", "ppo"]
# Many small updates, so that a few thousand steps are enough.
BRISK = {
    "reinforce": {"rollout_length": 8},
    "a2c": {"rollout_length": 8},
    "ppo": {"rollout_length": 16, "minibatch_size": 64, "epochs": 4},
    "dqn": {"learning_starts": 200, "update_every": 16, "target_period": 64, "batch_size": 64},
}


def trained(agent, env, steps, network=None, **settings):
    settings = BRISK[agent] | {"gamma": 0.9, "learning_rate": 5e-3} | settings
    playfield.train(
        agent, env, steps=steps, agent_settings=settings, network=network, run_dir="run", quiet=True
    )
    return playfield.load("run")


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    ("env", "steps", "values"),
    [
        (probes.ConstantReward, 4_000, [1]),
        (probes.DelayedReward, 6_000, [0.9, 1]),
        (probes.TimeLimit, 30_000, [10]),  # 4.1 or less if the cut passed for a termination
    ],
)
def test_values_are_the_true_ones(agent, env, steps, values):
    policy = trained(agent, env, steps)
    learned = [policy.value([time]) for time in range(len(values))]
    assert learned == pytest.approx(values, rel=0.02)


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        *((agent, {}) for agent in AGENTS),
        ("reinforce", {"baseline": False}),
        ("a2c", {"optimiser": "rmsprop"}),
        ("dqn", {"double": False, "dueling": False, "n_step": 1}),
    ],
)
def test_the_action_follows_the_observation(agent, settings):
    policy = trained(agent, probes.Choice, 4_000, **settings)
    assert [policy.act([-1]), policy.act([1])] == [0, 1]


@pytest.mark.parametrize("agent", POLICY_AGENTS)
def test_continuous_actions_find_their_target_within_the_bounds(agent):
    policy = trained(agent, probes.Aim, 15_000)
    actions = [policy.act([-1]), policy.act([1])]
    assert np.concatenate(actions) == pytest.approx([13, 17], abs=0.5)
    assert actions[0].dtype == np.float32


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_a_cnn_learns_from_pixels(agent):
    trained(agent, probes.Pixels, 1_000, {"torso": "slim"}, learning_rate=5e-4)
    assert playfield.evaluate("run").mean == 1


@pytest.mark.parametrize(
    ("agent", "rollout_length"),
    [("reinforce", 10), ("a2c", 16), ("ppo", 5), ("ppo", 16), ("dqn", 8)],
)
def test_memory_recalls_a_cue(agent, rollout_length):
    lstm = {"memory": "lstm", "memory_size": 32, "width": 32, "depth": 1}
    # No gradient reaches the cue in so short a rollout, and the policy must not settle meanwhile.
    patient = {"minibatch_size": 20, "learning_rate": 2e-3, "entropy_weight": 0.1}
    settings = patient if rollout_length == 5 else {}
    trained(agent, probes.Cue, 30_000, lstm, rollout_length=rollout_length, **settings)
    assert playfield.evaluate("run", episodes=200).mean > 0.95


def test_without_memory_the_cue_is_a_coin_toss():
    trained("ppo", probes.Cue, 30_000)
    assert playfield.evaluate("run", episodes=400).mean == pytest.approx(0.5, abs=0.1)


def test_default_ppo_does_not_talk_itself_into_keeping_still():
    """With a ReLU critic, this seed never reaches Acrobot's goal."""
    assert playfield.train("ppo", "Acrobot-v1", steps=40_000, stop_at_score=-300).ending == "score"
