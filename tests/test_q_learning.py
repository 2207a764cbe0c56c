"""DQN's parts against slow readings of their papers."""

import math

import jax
import numpy as np
import probes
import pytest
from helpers import Table, assert_trees_close, collect, make_trainer, trajectory

from playfield import DQN
from playfield.agents import values
from playfield.agents.base import AgentState, unroll
from playfield.agents.dqn import Target
from playfield.agents.off_policy import Batch
from playfield.agents.values import Atoms, Returns
from playfield.networks.dense import NoisyDense

KEY = jax.random.key(0)


def targets(agent, online, target, rewards, cut=True, legal=None, has_memory=False):
    """`online` and `target` are [rows, actions, atoms] of equal weight."""
    online, target = ({"q": Returns(Atoms.equal(np.float32(q)), legal)} for q in (online, target))
    state, batch = AgentState(online, None, Target(target, 0)), trajectory(rewards, cut)
    result = agent.targets(Table(has_memory), state, Batch(agent, Table(has_memory), batch), KEY)
    return result.values.ravel().tolist()


@pytest.mark.parametrize("has_memory", [False, True])
@pytest.mark.parametrize(
    ("double", "cut", "expected"),
    [(False, True, 2 + 40 / 4), (True, True, 2 + 8 / 4), (True, False, 2)],
)
def test_dqn_bootstraps_from_the_target_network(has_memory, double, cut, expected):
    online, target = [[[0], [0]]] * 2 + [[[7], [1]]], [[[99], [99]]] * 2 + [[[8], [40]]]
    agent = DQN(gamma=0.5, n_step=2, double=double)
    assert targets(agent, online, target, [1, 2], cut, None, has_memory) == [expected]


def test_a_distribution_is_chosen_by_its_mean_and_moved_whole():
    q = [[[0, 0]] * 3, [[0, 10], [4, 8], [50, 50]]]
    legal = np.array([[True, True, False]] * 2)
    assert targets(DQN(gamma=0.5, n_step=1), q, q, [1], legal=legal) == [3, 5]


@pytest.mark.parametrize("gap", [0.3, 5])
def test_munchausen_adds_the_clipped_log_policy_and_bootstraps_softly(gap):
    q = np.array([[[1, 1], [gap, 2 + gap], [9, 9]], [[1, 3], [2, 3], [9, 9]]])
    legal, tau = np.array([[True, True, False]] * 2), 0.5
    now, later = (weights / weights.sum() for weights in np.exp(q[:, :2].mean(-1) / tau))
    expected = [
        1
        + 0.9 * max(tau * math.log(now[0]), -1)
        + 0.5 * sum(later[a] * (q[1, a, atom] - tau * math.log(later[a])) for a in range(2))
        for atom in range(2)
    ]
    agent = DQN(gamma=0.5, n_step=1, double=False, munchausen=0.9, temperature=tau)
    assert targets(agent, 0 * q, q, [1], legal=legal) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("value", [-3_000, -0.001, 0, 7, 1e6])
def test_rescaled_targets_are_worked_out_in_real_units(value):
    def h(x):
        return np.sign(x) * (math.sqrt(abs(x) + 1) - 1) + 1e-3 * x

    q, agent = [[[0]], [[h(value)]]], DQN(gamma=0.5, n_step=1, rescale_values=True)
    assert targets(agent, q, q, [0]) == pytest.approx([h(0.5 * value)], rel=1e-5)
    assert targets(agent, q, q, [2]) == pytest.approx([h(2 + 0.5 * value)], rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_categorical_loss_is_algorithm_1_of_c51(seed):
    rng, support = np.random.default_rng(seed), np.linspace(-2, 3, 11)
    ours, theirs = rng.dirichlet(np.ones(11), 2)
    moved = [1, 0.3, -2.5][seed] + [1, 0.9, 0][seed] * support  # onto, between and past the atoms
    projected = np.zeros(11)
    for value, chance in zip(moved, theirs, strict=True):
        place = (np.clip(value, -2, 3) + 2) / 0.5
        below = math.floor(place)
        projected[below] += chance * (below + 1 - place)
        projected[min(below + 1, 10)] += chance * (place - below)
    head = values.Categorical(1, 11, False, False, -2, 3)
    loss, priority = head.loss(Atoms(support, ours, np.log(ours)), Atoms(moved, theirs))
    assert loss == pytest.approx(-projected @ np.log(ours), rel=1e-5)
    divergence = sum(m * math.log(m / p) for m, p in zip(projected, ours, strict=True) if m)
    assert priority == pytest.approx(divergence, rel=1e-4)


@pytest.mark.parametrize("kappa", [0.1, 1.0])
def test_the_quantile_loss_is_equation_3_of_iqn(kappa):
    ours, theirs, fractions = np.random.default_rng(0).random((3, 5)) * [[3], [3], [1]]

    def slow(ours):
        total = 0
        for value, fraction in zip(ours, fractions, strict=True):
            for error in theirs - value:
                huber = error**2 / 2 if abs(error) <= kappa else kappa * (abs(error) - kappa / 2)
                total += abs(fraction - (error < 0)) * huber / kappa / len(theirs)
        return total

    def fast(ours):
        head = values.Quantile(1, 5, False, False, kappa)
        return head.loss(Atoms.equal(ours, fractions), Atoms.equal(theirs))[0]

    loss, gradient = jax.value_and_grad(fast)(ours)
    assert loss == pytest.approx(slow(ours), rel=1e-5)
    slopes = [(slow(ours + step) - slow(ours - step)) / 2e-6 for step in 1e-6 * np.eye(5)]
    assert gradient.tolist() == pytest.approx(slopes, abs=1e-4)


def test_iqn_embeds_fractions_that_it_draws_anew_for_each_row():
    head, features = values.Implicit(2, 4, False, False, 1.0), np.float32([[1, 2, 3]] * 2)
    params = head.init(KEY, features, None)
    assert head.apply(params, features, None).atoms.detail[0, 0].tolist() == [
        n / 8 for n in (1, 3, 5, 7)
    ]
    atoms = head.apply(params, features, None, rngs={"sample": KEY}).atoms
    assert len(np.unique(atoms.detail)) == 8
    embed, out = params["params"]["fractions"], params["params"]["Dense_0"]
    cosines = np.cos(np.pi * np.arange(64) * float(atoms.detail[1, 0, 2]))
    mixed = features[1] * np.maximum(cosines @ embed["kernel"] + embed["bias"], 0)
    assert_trees_close(atoms.values[1, :, 2], mixed @ out["kernel"] + out["bias"], 1e-4)


def test_noise_on_weights_is_factorised_and_needs_a_key():
    layer, inputs = NoisyDense(3), np.eye(5, 4, dtype=np.float32)  # the last row shows the bias
    params = layer.init(KEY, inputs)
    mean = layer.apply(params, inputs)
    assert_trees_close(mean, inputs @ params["params"]["kernel"], 1e-6)
    draw = jax.vmap(lambda key: layer.apply(params, inputs, rngs={"sample": key}))
    noise = np.asarray(draw(jax.random.split(KEY, 4_000)) - mean) / (0.5 / math.sqrt(4))
    on_bias, on_weights = noise[:, 4], noise[:, :4] - noise[:, 4:]
    assert_trees_close(
        on_weights[..., 0] * on_bias[:, 1:2], on_weights[..., 1] * on_bias[:, :1], 1e-4
    )
    # Each factor is the signed root of a normal number.
    assert np.mean(on_bias**4) == pytest.approx(1, abs=0.06)
    assert np.mean(on_weights**2) == pytest.approx(2 / math.pi, abs=0.03)


def test_a_sequence_weighs_and_ranks_only_its_steps():
    batch = Batch(DQN(n_step=1), Table(), trajectory([1, 1], True, weight=np.full((3, 1), 0.5)))
    batch.is_step = np.array([[True], [True], [False]])
    errors = np.float32([[1], [3], [100]])
    assert batch.priority(errors).item() == pytest.approx(0.9 * 3 + 0.1 * 2)
    assert batch.mean(errors) == 1


def test_burn_in_brings_the_memory_up_to_date_and_passes_no_gradient():
    settings = {"rollout_length": 6, "burn_in": 3, "n_step": 1}
    trainer = make_trainer(
        "r2d2", lambda: probes.Counter(20), agent=settings, network={"standardise": False}
    )
    state, (_, rows), _ = collect(trainer, 2)
    network, params, _ = state.learning.behaviour(None)
    params = jax.tree.map(lambda weights: 1.5 * weights, params)  # so the stored memory is stale

    def q(params, rows):
        return Batch(trainer.config.agent, network, rows).now(network, params)["q"].atoms.values

    whole = jax.jit(unroll)(network, params, rows)["q"].atoms.values
    assert_trees_close(jax.jit(q)(params, rows), whole[3:6], 1e-5)
    grads = jax.jit(jax.grad(lambda rows: q(params, rows).sum(), allow_int=True))(rows)
    reached = np.asarray(grads.timestep.obs["numbers"]).any((1, 2, 3))
    assert reached.tolist() == [False] * 3 + [True] * 3 + [False]


def test_iqn_chooses_and_values_the_next_action_with_different_fractions():
    class Lottery(Table):
        """One action pays 0, and the other anything from -1 to 1."""

        def sampling(self, key):
            drawn = jax.random.uniform(key, (1, 1, 2, 4), minval=-1) * np.float32([[0], [1]])
            return type(
                "Drawn",
                (Table,),
                {"__call__": lambda *_: ({}, {"q": Returns(Atoms.equal(drawn), None)})},
            )()

    agent = DQN(gamma=1, n_step=1, double=False, distribution="implicit")
    batch, state = Batch(agent, Table(), trajectory([0], True)), AgentState(0, 0, Target(0, 0))
    drawn = jax.vmap(lambda key: agent.targets(Lottery(), state, batch, key))(
        jax.random.split(KEY, 2_000)
    )
    assert drawn.values.mean() == pytest.approx(0, abs=0.02)
