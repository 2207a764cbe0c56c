"""Prioritised replay."""

import functools

import jax
import numpy as np
import probes
import pytest
from helpers import at, collect, joined, make_trainer
from test_replay import ENVS, RING, ROLLOUT, STACK, add, stamped_rollouts

from playfield.replay import sum_tree
from playfield.replay.priorities import Priorities
from playfield.replay.ring import Ring
from playfield.replay.storage import DeviceStorage

KEY = jax.random.key(0)
added = jax.jit(Priorities.added, static_argnums=(0, 3))
revised = jax.jit(Priorities.revised, static_argnums=0)


@functools.partial(jax.jit, static_argnums=(0, 4))
def sample(*arguments):
    batch, places = Priorities.sample(*arguments)
    return batch.loaded(), places


def test_priorities_give_the_papers_probabilities_and_weights():
    settings = {"agent": {"rollout_length": 5}, "env": {"num_envs": 1}}
    _, rollouts, _ = collect(make_trainer("a2c", lambda: probes.Counter(99), **settings), 2)
    ring = Ring(20, 1, DeviceStorage())
    priorities = Priorities(ring, rows=2, stride=None, alpha=1, beta=0.5)
    stored = add(ring, ring.init(rollouts[0]), rollouts[0])
    state = added(priorities, priorities.init(1), stored, 5)
    batch, _ = sample(priorities, state, stored, KEY, 4, at(0))
    state = revised(priorities, state, batch, np.arange(4), np.float32([1, 2, 3, 4]))

    for steps, beta in (0, 0.5), (10_000, 1), (30_000, 1):
        batch, places = sample(priorities, state, stored, KEY, 40_000, at(steps))
        assert np.bincount(places) / 40_000 == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.01)
        assert np.allclose(batch.extras["weight"][0], (places + 1.0) ** -beta)
        assert (batch.timestep.obs["numbers"][0, :, 0, 0] == places).all()
    state = added(priorities, state, add(ring, stored, rollouts[1]), 5)
    assert state.tree[0][0, :11].tolist() == [1, 2, 3, 4, 4, 4, 4, 4, 4, 0, 0]


@pytest.mark.parametrize(("rows", "stride"), [(2, None), (7, 3), (14, 1)])
def test_only_whole_windows_are_open_as_the_ring_wraps(rows, stride):
    rollouts, ring = stamped_rollouts()[:12], Ring(RING, STACK, DeviceStorage())
    priorities = Priorities(ring, rows, stride, alpha=0.5, beta=1)
    stored, state = ring.init(rollouts[0]), priorities.init(ENVS)
    last = joined(rollouts).timestep.last
    for count, rollout in enumerate(rollouts, 1):
        stored = add(ring, stored, rollout)
        state = added(priorities, state, stored, ROLLOUT)
        batch, places = sample(priorities, state, stored, jax.random.key(count), 8, at(0))
        state = revised(priorities, state, batch, places, np.float32([0, 1e-9, 1, 1e6] * 2))
        total = count * ROLLOUT
        allowed = {
            t % RING * ENVS + env
            for t in range(max(total - RING + STACK - 1, 0), total - rows + 1)
            for env in range(ENVS)
            if (t % RING % stride == 0 if stride else not last[t, env])
        }
        assert set(np.flatnonzero(state.tree[0]).tolist()) == allowed


def test_millions_of_updates_never_make_an_empty_slot_drawable():
    filled = 3 * np.arange(20_000)  # a third of the first part of the tree

    def round_of(tree, key):
        places, sizes, draws = jax.random.split(key, 3)
        weights = 10 ** jax.random.uniform(sizes, (2_000,), minval=-12, maxval=12)
        tree = sum_tree.updated(tree, jax.random.choice(places, filled, (2_000,)), weights)
        return tree, sum_tree.draw(tree, draws, 200)

    tree, (drawn, weights) = jax.lax.scan(
        round_of, sum_tree.empty(100_000), jax.random.split(KEY, 1_000)
    )
    assert np.isin(drawn, filled).all()
    assert (weights > 0).all()
    # No rounding error is left behind when the large weights go.
    tree = sum_tree.updated(tree, filled, np.float32(1e-12) * (filled == 300))
    assert tree[-1].sum() == np.float32(1e-12)
    assert (sum_tree.draw(tree, KEY, 1_000)[0] == 300).all()
