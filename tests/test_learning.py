"""Every agent learns the true values and best actions of the probe envs."""

import jax
import numpy as np
import probes
import pytest

import playfield
from playfield.agents import AGENTS
from playfield.training.trainer import Trainer

# Many small updates, so that a few thousand steps are enough.
_REPLAY = {"learning_starts": 200, "update_every": 16, "batch_size": 64, "rollout_length": 8}
BRISK = {
    **{agent: {"rollout_length": 8} for agent in ("reinforce", "a2c", "impala")},
    **{
        agent: {"rollout_length": 16, "minibatch_size": 64, "epochs": 4} for agent in ("ppo", "pqn")
    },
    **{
        agent: _REPLAY | {"target_period": 64}
        for agent in ("dqn", "c51", "qrdqn", "iqn", "rainbow", "r2d2")
    },
    "sac": _REPLAY | {"target_rate": 0.2, "temperature": 0.001, "critic_width": 32},
}


def trained(agent, env, steps, network=None, **settings):
    settings = BRISK[agent] | {"gamma": 0.9, "learning_rate": 5e-3} | settings
    network = network or {}
    small = {} if "torso" in network else {"width": 32}
    small |= (
        {"memory_size": 16} if agent == "r2d2" or network.get("memory", "none") != "none" else {}
    )
    tables = {
        "agent_settings": settings,
        "network": small | network,
        "env_settings": {"num_envs": 8},
    }
    playfield.train(agent, env, steps=steps, run_dir="run", quiet=True, **tables)
    return playfield.load("run")


@pytest.fixture
def nothing_recompiles(monkeypatch, caplog):
    """After the first iteration."""
    advance = Trainer.advance

    def watched(trainer, state):
        caplog.clear()
        with jax.log_compiles():
            result = advance(trainer, state)
        assert ("Compiling" in caplog.text) == (state.rollouts == 0)
        return result

    monkeypatch.setattr(Trainer, "advance", watched)


@pytest.mark.parametrize("agent", AGENTS)
def test_values_choices_and_masks_are_the_true_ones(agent, nothing_recompiles):
    """The env asserts that each action is legal."""
    one_step = {"n_step": 1} if "batch_size" in BRISK[agent] else {}  # so that masks are met
    policy = trained(agent, lambda: probes.Medley(agent == "sac"), 24_000, **one_step)

    def play(probe, sights, masks=([1, 1, 0],) * 5):
        policy.reset()
        for seen, mask in zip(sights, masks, strict=False):
            given = {
                "observation": probes.Medley.view(probe, seen),
                "mask": mask if policy.masked else None,
            }
            yield policy.value(**given), policy.act(**given)

    def values(*arguments):
        return pytest.approx([value for value, _ in play(*arguments)], rel=0.04)

    assert values(probes.ConstantReward, [0]) == [1]
    assert values(probes.DelayedReward, [0, 1]) == [0.9, 1]
    assert values(probes.TimeLimit, [0] * 5) == [10] * 5  # 4.1 if the cut passed for an end
    assert [action > 0 for sign in (-1, 1) for _, action in play(probes.Choice, [sign])] == [0, 1]
    if agent != "sac":
        assert values(probes.Masked, [0, 1], ([0, 1, 1], [1, 0, 1])) == [1.8, 2]


@pytest.mark.parametrize(
    ("agent", "network", "settings"),
    [
        (
            "reinforce",
            {"activation": "sigmoid", "init": "he", "layer_norm": True},
            {"baseline": False},
        ),
        ("a2c", {"activation": "gelu", "dropout": 0.1}, {"optimiser": "rmsprop", "l1": 1e-5}),
        ("dqn", {"activation": "elu"}, {"double": False, "dueling": False, "optimiser": "sgd"}),
        ("rainbow", {"dropout": 0.1}, {"munchausen": 0.9, "rescale_values": True, "lag": 1}),
    ],
)
def test_other_settings_learn_too(agent, network, settings):
    policy = trained(agent, probes.Choice, 4_000, network, **settings)
    assert [policy.act([-1]), policy.act([1])] == [0, 1]


@pytest.mark.parametrize("agent", ["a2c", "ppo", "sac"])
def test_continuous_actions_find_their_target_within_the_bounds(agent):
    policy = trained(agent, probes.Aim, 15_000)
    actions = [policy.act([-1]), policy.act([1])]
    assert np.concatenate(actions) == pytest.approx([13, 17], abs=0.5)
    assert actions[0].dtype == np.float32


@pytest.mark.parametrize(
    ("agent", "network"),
    [("impala", {"torso": "dqn2013"}), ("dqn", {"torso": "slim", "random_shift": 2})],
)
def test_a_cnn_learns_from_pixels(agent, network):
    trained(agent, probes.Pixels, 1_000, network, learning_rate=5e-4)
    assert playfield.evaluate("run").mean == 1


@pytest.mark.parametrize(
    ("agent", "rollout_length", "memory"),
    [
        ("a2c", 16, "gru"),
        ("ppo", 5, "lstm"),
        ("ppo", 16, "transformer"),
        ("r2d2", 8, "lstm"),
    ],
)
def test_memory_recalls_a_cue(agent, rollout_length, memory):
    network = {"memory": memory, "memory_size": 32, "width": 32, "depth": 1}
    # No gradient reaches the cue in so short a rollout, and the policy must not settle meanwhile.
    patient = {"minibatch_size": 20, "learning_rate": 2e-3, "entropy_weight": 0.1}
    settings = patient if rollout_length == 5 else {}
    settings |= {"learning_rate": 1e-3} if memory == "transformer" else {}
    steps = 30_000 if agent == "a2c" or rollout_length == 5 else 16_000
    trained(agent, probes.Cue, steps, network, rollout_length=rollout_length, **settings)
    assert playfield.evaluate("run", episodes=200).mean > 0.95


def test_without_memory_the_cue_is_a_coin_toss():
    trained("ppo", probes.Cue, 16_000)
    assert playfield.evaluate("run", episodes=400).mean == pytest.approx(0.5, abs=0.1)


def test_default_ppo_does_not_talk_itself_into_keeping_still():
    """With a ReLU critic, this seed never reaches Acrobot's goal."""
    assert playfield.train("ppo", "Acrobot-v1", steps=40_000, stop_at_score=-300).ending == "score"
