"""Targets, losses and schedules against values worked out by hand."""

import math

import jax
import numpy as np
import pytest
from helpers import Table, at, trajectory

from playfield import DQN, IMPALA, PPO, PQN, SAC
from playfield.agents.base import AgentState
from playfield.agents.off_policy import Batch
from playfield.agents.ppo import Minibatch
from playfield.agents.values import Atoms, Returns
from playfield.networks.distributions import Categorical, Gaussian, Squashed
from playfield.networks.heads import QHead

KEY = jax.random.key(0)


def column(*values):
    return np.float32(values)[:, None]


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
    actions, _ = agent.act({"q": Returns(Atoms.equal(q[..., None]), None)}, KEY, at(steps))
    expected = epsilon / 4 + (1 - epsilon) * q[0]
    assert np.bincount(actions) / len(q) == pytest.approx(expected, abs=0.01)


def test_ppos_loss_clips_pessimistically_and_leaves_out_the_final_row():
    # Both steps have a ratio of 2, and their advantages standardise to 1 and -1.
    rows = trajectory(
        [0, 0], False, log_prob=np.log(column(0.25, 0.25, 1e-9)), value=column(1, 1, 0)
    )
    outputs = {"policy": Categorical(np.log(np.full((3, 2), 0.5))), "value": np.float32([2, 2, 99])}
    agent = PPO(entropy_weight=0.4, entropy_schedule="linear", value_weight=0.5)
    loss, metrics = agent.loss(outputs, Table(), Minibatch(rows, column(4, 2, 1000)), at(7_500))
    policy_loss, value_loss = -(1.2 - 2) / 2, ((5 - 2) ** 2 + (3 - 2) ** 2) / 2
    assert loss == pytest.approx(policy_loss - 0.1 * math.log(2) + 0.5 * value_loss)
    assert metrics["policy/kl"] == pytest.approx(1 - math.log(2))


def test_impalas_loss_weights_each_step_by_its_clipped_ratio():
    # The ratios are 2, which is clipped to 1, and 0.625. The episode is cut, at a value of 4.
    rows = trajectory([1, 2], True, log_prob=np.log(column(0.25, 0.8, 1)))
    outputs = {"policy": Categorical(np.log(np.full((3, 2), 0.5))), "value": np.float32([1, 3, 4])}
    loss, _ = IMPALA(gamma=0.5, value_weight=0.5).loss(outputs, Table(), rows)
    second = 3 + 0.625 * (2 + 0.5 * 4 - 3)
    first = 1 + (1 + 0.5 * 3 - 1) + 0.5 * (second - 3)
    advantages = (1 + 0.5 * second - 1), 0.625 * (2 + 0.5 * 4 - 3)
    value_loss = ((first - 1) ** 2 + (second - 3) ** 2) / 2
    assert loss == pytest.approx(math.log(2) * np.mean(advantages) + 0.5 * value_loss)


@pytest.mark.parametrize("cut", [False, True])
def test_pqn_regresses_on_pengs_lambda_return(cut):
    params = {"q": jax.device_put(np.float32([[1, 5], [2, 3], [4, 0]]))}
    agent = PQN(gamma=0.5, trace_lambda=0.25, epochs=1, minibatch_size=2, rollout_length=2)
    _, extras = agent.act(params, KEY, at(0))
    rows = trajectory([1, 2], cut, value=extras["value"][:, None])
    state = AgentState(params, agent._optimiser().init(params))
    _, metrics = agent.update(Table(), state, rows, KEY, at(0))
    second = 2 + 0.5 * 4 * cut
    first = 1 + 0.5 * (0.25 * second + 0.75 * 3)
    assert metrics["loss/total"] == pytest.approx(((first - 1) ** 2 + (second - 2) ** 2) / 4)


def test_sacs_target_and_each_of_its_gradients():
    def outputs(slopes):
        """The critics are linear in the action."""
        policy = Squashed(Gaussian(column(0.3, -0.4), np.log(column(0.5, 0.7))))
        critic = jax.tree_util.Partial(lambda slope, action: slope * (2 + action), slopes)
        return {"policy": policy, "critic": critic}

    class Network(Table):
        def __call__(self, params, *inputs):
            return super().__call__({key: params[key] for key in ("policy", "critic")}, *inputs)

    noise = float(jax.random.normal(KEY, (1, 1, 1)).item())

    def drawn(mean, deviation):
        action = math.tanh(mean + deviation * noise)
        density = math.exp(-(noise**2) / 2) / (deviation * math.sqrt(2 * math.pi))
        return action, math.log(density / (1 - action**2))

    params = outputs(np.float32([[3, 5], [9, 9]])) | {"log_temperature": np.log(np.float32(0.2))}
    state = AgentState(params, None, outputs(np.float32([[9, 9], [7, 6]])))
    agent = SAC(gamma=0.5)
    batch = Batch(
        agent, Table(), trajectory([1], True)._replace(action=np.full((2, 1, 1), 0.5, np.float32))
    )
    targets = agent.targets(Network(), state, batch, KEY)
    action, log_prob = drawn(-0.4, 0.7)
    target = 1 + 0.5 * (6 * (2 + action) - 0.2 * log_prob)
    assert targets.item() == pytest.approx(target, rel=1e-5)

    def policy_loss(mean):
        action, log_prob = drawn(mean, 0.5)
        return 0.2 * log_prob - 3 * (2 + action)

    grads, _ = jax.grad(agent.loss, has_aux=True)(params, Network(), batch, targets, KEY)
    slopes = [(slope * 2.5 - target) * 2.5 for slope in (3, 5)]
    assert grads["critic"].args[0][0].tolist() == pytest.approx(slopes, rel=1e-4)
    slope = (policy_loss(0.3001) - policy_loss(0.2999)) / 2e-4
    assert grads["policy"].inner.mean[0, 0] == pytest.approx(slope, rel=1e-3)
    assert grads["log_temperature"] == pytest.approx(-drawn(0.3, 0.5)[1] + 1, rel=1e-4)
