"""Targets, losses and schedules against values worked out by hand."""

import math

import jax
import numpy as np
import pytest
from helpers import rows_of

from playfield import DQN, PPO
from playfield.agents.base import AgentState
from playfield.agents.dqn import Target
from playfield.agents.ppo import Minibatch
from playfield.networks.distributions import Categorical
from playfield.networks.heads import QHead
from playfield.timestep import Clock, Trajectory


class Table:
    """A network whose parameters are its outputs, listed by observation."""

    def __init__(self, has_memory=False):
        self.has_memory = has_memory

    def __call__(self, params, memory, obs, first, legal):
        return memory, jax.tree.map(lambda table: jax.numpy.asarray(table)[obs], params)


def trajectory(rewards, cut, **extras):
    """One episode whose observations count its rows, and whose actions are all 0."""
    rows = rows_of((rewards, cut))
    obs = np.arange(len(rows.reward))[:, None]
    rows = jax.device_put(rows._replace(obs=obs))
    return Trajectory(rows, jax.device_put(0 * obs), extras, memory={})


def at(steps):
    return Clock(np.float32(steps), np.float32(10_000))


@pytest.mark.parametrize("has_memory", [False, True])
@pytest.mark.parametrize(
    ("double", "cut", "expected"),
    [(False, True, 2 + 40 / 4), (True, True, 2 + 8 / 4), (True, False, 2)],
)
def test_dqn_bootstraps_from_the_target_network(has_memory, double, cut, expected):
    online = {"q": np.float32([[0, 0], [0, 0], [7, 1]])}
    target = {"q": np.float32([[99, 99], [99, 99], [8, 40]])}
    state = AgentState(online, None, Target(target, 0))
    agent = DQN(gamma=0.5, n_step=2, double=double)
    assert agent.targets(Table(has_memory), state, trajectory([1, 2], cut)).item() == expected


def test_a_dueling_head_centres_its_advantages():
    params = {
        "Dense_0": {"kernel": np.float32([[1, 2, 6]]), "bias": np.zeros(3)},
        "Dense_1": {"kernel": np.float32([[10]]), "bias": np.zeros(1)},
    }
    assert QHead(3, dueling=True).apply({"params": params}, np.ones(1), None).tolist() == [8, 9, 13]


@pytest.mark.parametrize(
    ("steps", "epsilon"), [(999, 1), (2_500, 0.525), (5_000, 0.05), (9_000, 0.05)]
)
def test_dqn_explores_by_its_schedule(steps, epsilon):
    agent = DQN(learning_starts=1_000, epsilon_end=0.05, epsilon_fraction=0.5)
    q = np.tile(np.float32([0, 0, 1, 0]), (20_000, 1))
    actions, _ = agent.act({"q": q}, jax.random.key(0), at(steps))
    expected = epsilon / 4 + (1 - epsilon) * q[0]
    assert np.bincount(actions) / len(q) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("schedule", "rate"), [("constant", 0.1), ("linear", 0.025)])
def test_a_step_clips_the_gradient_and_follows_the_schedule(schedule, rate):
    agent = PPO(learning_rate=0.1, schedule=schedule, max_grad_norm=1, optimiser="rmsprop")
    params = np.zeros(2, np.float32)
    state = AgentState(params, agent._optimiser().init(params))
    state, metrics = agent.descend(state, np.float32([30, 40]), at(7_500))
    clipped = np.array([0.6, 0.8])
    expected = -rate * clipped / np.sqrt(0.99 + 0.01 * clipped**2 + 1e-5)
    assert np.asarray(state.params) == pytest.approx(expected, rel=1e-5)
    assert metrics["train/gradient_norm"] == 50


def test_ppos_loss_clips_pessimistically_and_leaves_out_the_final_row():
    def column(*values):
        return np.float32(values)[:, None]

    # Both steps have a ratio of 2, and their advantages standardise to 1 and -1.
    rows = trajectory(
        [0, 0], False, log_prob=np.log(column(0.25, 0.25, 1e-9)), value=column(1, 1, 0)
    )
    outputs = {"policy": Categorical(np.log(np.full((3, 2), 0.5))), "value": np.float32([2, 2, 99])}
    agent = PPO(entropy_weight=0.1, value_weight=0.5)
    loss, metrics = agent.loss(outputs, Table(), Minibatch(rows, column(4, 2, 1000)), clip=0.2)
    policy_loss, value_loss = -(1.2 - 2) / 2, ((5 - 2) ** 2 + (3 - 2) ** 2) / 2
    assert loss == pytest.approx(policy_loss - 0.1 * math.log(2) + 0.5 * value_loss)
    assert metrics["policy/kl"] == pytest.approx(1 - math.log(2))
