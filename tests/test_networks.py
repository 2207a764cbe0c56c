import functools

import flax.linen as nn
import jax
import numpy as np
import pytest
from helpers import assert_trees_close

from playfield.networks.cnns import CNN, PLANS, _max_pool
from playfield.networks.dense import MLP, Style
from playfield.networks.distributions import Categorical, Gaussian
from playfield.networks.heads import ValueHead
from playfield.networks.inputs import as_inputs, shifted
from playfield.networks.memory import Recurrent, memory_for
from playfield.networks.network import Network
from playfield.networks.settings import NetworkSettings
from playfield.networks.standardise import Statistics
from playfield.timestep import Image, Spec


def torso(name, on_cpu):
    return CNN(PLANS[name], Style(jax.nn.tanh), on_cpu)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("slim", (3, 84, 84, 4)),
        ("slim", (37, 37, 53, 3)),
        ("efficient", (2, 46, 36, 1)),
        ("resnet", (2, 9, 6, 2)),
    ],
)
def test_the_cpus_convolutions_have_jaxs_own_values_and_gradients(name, shape):
    images = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    params = jax.jit(torso(name, False).init)(jax.random.key(0), images)

    def loss_and_gradients(on_cpu):
        def loss(params, images):
            return (torso(name, on_cpu).apply(params, images) ** 2).sum(-1).mean()

        with jax.default_matmul_precision("float32"):
            return jax.jit(jax.value_and_grad(loss, argnums=(0, 1)))(params, images)

    assert_trees_close(loss_and_gradients(True), loss_and_gradients(False), 1e-3)


@pytest.mark.parametrize(
    ("name", "kernels", "flat", "width"),
    [
        ("nature", [(8, 4, 32), (4, 32, 64), (3, 64, 64)], 3136, 512),
        ("dqn2013", [(8, 4, 16), (4, 16, 32)], 2592, 256),
        ("efficient", [(5, 4, 32), (5, 32, 64)], 576, 256),
        ("resnet", [(3, 4, 16), *[(3, 16, 16)] * 4, (3, 16, 32), *[(3, 32, 32)] * 9], 3872, 256),
    ],
)
def test_each_cnn_has_its_papers_size(name, kernels, flat, width):
    images = np.zeros((1, 84, 84, 4), np.float32)
    params = jax.eval_shape(torso(name, True).init, jax.random.key(0), images)
    convolutions = sum((side * side * before + 1) * after for side, before, after in kernels)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == convolutions + (flat + 1) * width


@pytest.mark.parametrize("sides", [(8, 7), (1, 2)])
def test_pooling_equals_flaxs(sides):
    maps = np.random.default_rng(0).normal(size=(2, *sides, 3)).astype(np.float32)
    assert_trees_close(_max_pool(maps), nn.max_pool(maps, (3, 3), (2, 2), "SAME"))


def test_dropout_follows_each_rows_key_and_is_off_without_one():
    layer = MLP((400,), Style(nn.sigmoid, dropout=0.25))
    inputs, noise = np.ones((3, 2), np.float32), np.uint32([[0, 1], [0, 2], [0, 1]])
    params = layer.init(jax.random.key(0), inputs)
    kept = np.asarray(layer.apply(params, inputs, noise) / layer.apply(params, inputs))
    assert np.unique(kept.round(3)).tolist() == pytest.approx([0, 1.333])
    assert kept.mean() == pytest.approx(1, abs=0.08)
    assert (kept[0] == kept[2]).all() and (kept[0] != kept[1]).any()


def test_a_shift_moves_a_whole_stack_by_up_to_its_limit():
    images = np.zeros((300, 7, 7, 2), np.float32)
    images[:, 3, 3] = 1
    noise = jax.random.bits(jax.random.key(0), (300, 2))
    moved = np.asarray(shifted({"image_0": images}, 1, noise)["image_0"])
    assert (moved[..., 0] == moved[..., 1]).all()
    assert {tuple(place) for place in np.argwhere(moved)[:, 1:3]} == set(np.ndindex(5, 5)) - {
        place for place in np.ndindex(5, 5) if min(place) < 2
    }


def test_the_transformer_sees_its_window_and_nothing_before_the_episode(monkeypatch):
    monkeypatch.setattr("playfield.networks.transformer.CHUNK", 5)
    memory = memory_for(NetworkSettings(memory="transformer", memory_size=8, memory_window=3))
    rows = np.random.default_rng(0).normal(size=(12, 1, 2)).astype(np.float32)
    first = np.isin(np.arange(12), [0, 8])[:, None]
    params = jax.jit(memory.init)(jax.random.key(0), memory.blank(1), rows, first)
    slopes = jax.jit(
        jax.jacobian(lambda rows: memory.apply(params, memory.blank(1), rows, first)[1])
    )
    seen = [np.flatnonzero(row).tolist() for row in np.asarray(slopes(rows)).any((1, 2, 4, 5))]
    assert seen == [list(range(max(t - 3, 8 * (t >= 8)), t + 1)) for t in range(12)]


def test_running_statistics_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal([1000, 0], [10, 1e-3], (600, 2)).astype(np.float32)
    statistics = Statistics.around(data[:1])
    for batch in np.split(data, 6):
        statistics = statistics.updated(batch)
    scaled = np.asarray(statistics.standardise(data))
    assert scaled.mean(0) == pytest.approx([0, 0], abs=0.01)
    assert scaled.std(0) == pytest.approx([1, 1], abs=0.01)


@pytest.mark.parametrize(
    ("distribution", "entropy"),
    [
        (Categorical(np.log(np.float32([0.5, 0.25, 0.25]))), 1.5 * np.log(2)),
        (Gaussian(np.float32([3, -1]), np.log(np.float32([2, 0.5]))), np.log(2 * np.pi * np.e)),
    ],
)
def test_samples_log_probabilities_and_entropy_agree(distribution, entropy):
    actions = jax.vmap(distribution.sample)(jax.random.split(jax.random.key(0), 20_000))
    assert distribution.entropy() == pytest.approx(entropy, rel=1e-5)
    assert -distribution.log_prob(actions).mean() == pytest.approx(entropy, abs=0.03)


def test_motion_shows_changes_in_deviations_and_the_newest_frame_dimmed():
    spec = Spec((Image((1, 2, 1), "uint8", 255.0),), 0, (), 3, (2,), 0)
    statistics = Statistics(np.full((1, 2, 1), 10.0), np.full((1, 2, 1), 3.0), 1.0)
    frames = np.uint8([[12, 14], [8, 14], [200, 14]]).reshape(1, 1, 3, 1, 2, 1)
    seen = as_inputs(spec, {"image_0": statistics}, {"image_0": frames}, motion=True)["image_0"]
    np.testing.assert_allclose(seen[0, 0], [[-2, 5, 1.5], [0, 0, 0.6]], rtol=1e-6)


def test_bfloat16_gives_nearly_the_same_outputs_and_float32_gradients():
    spec = Spec((Image((12, 12, 1), "uint8", 255.0),), 0, (), 1, (2,), 0)
    obs = {
        "image_0": np.random.default_rng(0).integers(256, size=(1, 4, 1, 12, 12, 1), dtype=np.uint8)
    }

    def gradient(precision):
        network = Network.build(
            NetworkSettings(precision=precision), {"value": ValueHead()}, spec, True
        )

        def total(params):
            return network(params, {}, obs, np.ones((1, 4), bool))[1]["value"].sum()

        return jax.jit(lambda key: jax.value_and_grad(total)(network.init(key)))(jax.random.key(0))

    (exact, _), (rough, grads) = gradient("float32"), gradient("bfloat16")
    assert rough != exact
    assert rough == pytest.approx(float(exact), rel=0.05)
    assert {leaf.dtype for leaf in jax.tree.leaves(grads)} == {np.dtype("float32")}


@pytest.mark.parametrize(
    ("memory", "cell"),
    [("rnn", nn.SimpleCell), ("gru", nn.GRUCell), ("lstm", nn.OptimizedLSTMCell)],
)
def test_cells_and_their_gradients_equal_flaxs(memory, cell):
    ours, rng = Recurrent(NetworkSettings(memory=memory, memory_size=3)), np.random.default_rng(0)
    theirs = cell(3, **{} if memory == "rnn" else {"gate_fn": lambda x: nn.sigmoid(x + 2)})
    first, features = np.array([[0, 1], [1, 0], [0, 0]], bool), np.zeros((3, 2, 4))
    shapes = jax.eval_shape(ours.init, jax.random.key(0), ours.blank(2), features, first)
    inputs = jax.tree.map(
        lambda like: rng.normal(size=like.shape), (shapes, ours.blank(2), features)
    )

    def plainly(variables, carry, features, first):
        (params,), outputs = variables["params"].values(), []
        for row, starts in zip(features, first, strict=True):
            carry = jax.tree.map(functools.partial(jax.numpy.multiply, ~starts[:, None]), carry)
            carry, output = theirs.apply({"params": params}, carry, row)
            outputs.append(output)
        return carry, jax.numpy.stack(outputs)

    def with_gradient(unroll):
        result, pull_back = jax.vjp(lambda *given: unroll(*given, first), *inputs)
        return result, pull_back(result)

    assert_trees_close(
        *jax.jit(lambda: (with_gradient(ours.apply), with_gradient(plainly)))(), 1e-5
    )
