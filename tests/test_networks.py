import jax
import numpy as np
import pytest
from helpers import assert_trees_close

from playfield.networks.distributions import Categorical, Gaussian
from playfield.networks.standardise import Statistics
from playfield.networks.torsos import CNN, CNN_SIZES


def torso(name, on_cpu):
    return CNN(*CNN_SIZES[name], jax.nn.tanh, on_cpu)


@pytest.mark.parametrize(
    "shape", [(3, 84, 84, 4), (37, 37, 53, 3), (70, 46, 36, 1), (2, 27, 15, 2)]
)
def test_the_cpus_convolutions_have_jaxs_own_values_and_gradients(shape):
    images = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    params = jax.jit(torso("slim", False).init)(jax.random.key(0), images)

    def loss_and_gradients(on_cpu):
        def loss(params, images):
            return (torso("slim", on_cpu).apply(params, images) ** 2).sum(-1).mean()

        with jax.default_matmul_precision("float32"):
            return jax.jit(jax.value_and_grad(loss, argnums=(0, 1)))(params, images)

    assert_trees_close(loss_and_gradients(True), loss_and_gradients(False), 1e-3)


def test_the_nature_cnn_has_the_papers_size():
    images = np.zeros((1, 84, 84, 4), np.float32)
    params = jax.eval_shape(torso("nature", True).init, jax.random.key(0), images)
    convolutions = (8 * 8 * 4 + 1) * 32 + (4 * 4 * 32 + 1) * 64 + (3 * 3 * 64 + 1) * 64
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == convolutions + (3136 + 1) * 512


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
