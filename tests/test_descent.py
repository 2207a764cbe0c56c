"""The shared gradient step."""

import numpy as np
import pytest
from helpers import assert_trees_close, at

from playfield import PPO
from playfield.agents.base import AgentState


def stepped(params, *grads, steps=0, **settings):
    agent = PPO(**{"learning_rate": 1, "schedule": "constant", "max_grad_norm": 0} | settings)
    state = AgentState(params, agent._optimiser().init(params))
    for grad in grads:
        state, metrics = agent.descend(state, grad, at(steps))
    return state.params, metrics


@pytest.mark.parametrize(
    ("settings", "rate"),
    [
        ({}, 1),
        ({"schedule": "linear"}, 0.25),
        ({"schedule": "cosine"}, (1 + np.cos(0.75 * np.pi)) / 2),
        ({"warm_up": 0.5}, 1),
        ({"schedule": "linear", "warm_up": 0.8}, 0.25 * 0.75 / 0.8),
    ],
)
def test_a_step_clips_the_gradient_and_follows_the_schedule(settings, rate):
    settings = settings | {"steps": 7_500, "max_grad_norm": 1, "optimiser": "sgd"}
    params, metrics = stepped(np.zeros(2), np.float32([30, 40]), **settings)
    assert_trees_close(params, -rate * np.array([0.6, 0.8]), 1e-6)
    assert metrics["train/gradient_norm"] == 50


@pytest.mark.parametrize(
    ("optimiser", "moved"),
    [
        ("sgd", 2 + (2 + 0.9 * 2)),
        ("rmsprop", 2 / np.sqrt(1.03) + 2 / np.sqrt(0.99 * 1.03 + 0.04)),
        ("adam", 2),
        ("radam", 4),  # it does not divide until it has seen enough to trust the variance
    ],
)
def test_two_steps_of_each_optimiser(optimiser, moved):
    params, _ = stepped(np.float32(0), np.float32(2), np.float32(2), optimiser=optimiser)
    assert params == pytest.approx(-moved, rel=1e-4)


def test_penalties_spare_biases_and_frozen_layers():
    weights = np.float32([[2, -4]])
    params = {"live": {"kernel": weights, "bias": weights[0]}, "frozen": {"kernel": weights}}
    grads = {
        "live": {"kernel": weights * 0 + 1, "bias": np.ones(2)},
        "frozen": {"kernel": weights * 0},
    }
    after, _ = stepped(params, grads, optimiser="sgd", l1=0.1, l2=0.25)
    live = {"kernel": np.array([[2 - 1.6, -4 + 0.1]]), "bias": np.array([1, -5])}
    assert_trees_close(after, {"live": live, "frozen": {"kernel": weights}}, 1e-6)
