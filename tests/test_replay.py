"""The ring against a plain list of everything that the actor saw."""

import functools
import re

import jax
import numpy as np
import probes
import pytest
from helpers import assert_trees_close, collect, joined, make_trainer, shapes_of_learning
from hypothesis import given
from hypothesis import strategies as st

from playfield import RunError, UsageError
from playfield.replay.episodes import finished_episodes
from playfield.replay.ring import Ring
from playfield.replay.storage import DeviceStorage, HostStorage
from playfield.timestep import Past
from playfield.training import memory_budget

ENVS, ROLLOUT, STACK, RING = 3, 5, 4, 17


@functools.cache
def stamped_rollouts(memory="lstm"):
    trainer = make_trainer(
        "a2c",
        probes.Stamped,
        agent={"rollout_length": ROLLOUT},
        env={"num_envs": ENVS, "frame_stack": STACK},
        network={"memory": memory, "memory_size": 4}
        | ({} if memory == "lstm" else {"memory_window": 6}),
    )
    return [trajectory._replace(extras={}) for trajectory in collect(trainer, 40)[1]]


def without_unseen_memory(rows):
    def seen(past):
        if not isinstance(past, Past):
            return past
        ages = np.arange(past.rows.shape[-2], 0, -1)
        return Past(past.rows * (ages <= past.count[..., None])[..., None], past.count)

    return jax.tree.map(seen, rows, is_leaf=lambda node: isinstance(node, Past))


add = jax.jit(Ring.add, static_argnums=0)
sample = jax.jit(lambda *arguments: Ring.sample(*arguments).loaded(), static_argnums=(0, 3, 4))


@pytest.mark.parametrize(
    ("storage", "memory", "window"),
    [(DeviceStorage(), "transformer", 6), (HostStorage(), "lstm", 1)],
)
@given(count=st.integers(1, 40), rows=st.sampled_from([2, 5]))
def test_samples_are_exactly_the_windows_that_a_list_would_give(
    storage, memory, window, count, rows
):
    rollouts = stamped_rollouts(memory)[:count]
    ring = Ring(RING, STACK, storage, window)
    state = ring.init(rollouts[0])
    for rollout in rollouts:
        state = add(ring, state, rollout)
    batch = jax.device_get(sample(ring, state, jax.random.key(count), 1_000, rows))

    history = joined(rollouts)
    stamps = history.timestep.obs["numbers"][:, :, -1, 0]
    places = {stamp: place for place, stamp in np.ndenumerate(stamps)}
    times, envs = np.array(
        [places[stamp] for stamp in batch.timestep.obs["numbers"][0, :, -1, 0]]
    ).T
    wanted = times + np.arange(rows)[:, None], envs
    expected = jax.tree.map(lambda field: field[wanted], history)
    assert_trees_close(*map(without_unseen_memory, (batch, expected)))

    oldest = len(stamps) - RING + max(STACK, window) - 1 if len(stamps) >= RING else 0
    allowed = {(t, env) for t in range(oldest, len(stamps) - rows + 1) for env in range(ENVS)}
    assert set(zip(times.tolist(), envs.tolist(), strict=True)) == allowed


def test_each_step_reaches_reinforce_once_and_only_after_its_episode_has_ended():
    rollouts, ring = stamped_rollouts(), Ring(RING, STACK, DeviceStorage())
    state, waiting, delivered = ring.init(rollouts[0]), np.zeros(ENVS, np.int32), []

    @jax.jit
    def pieces(state, waiting, added):
        episodes, waiting = finished_episodes(ring, state, waiting, added, piece_length=3)
        return episodes.count, jax.vmap(episodes.piece)(np.arange(4 * ENVS)), waiting

    for index, rollout in enumerate(rollouts):
        state = add(ring, state, rollout)
        count, parts, waiting = jax.device_get(pieces(state, waiting, rollout.timestep.last[:-1]))
        stamps, last = (
            parts.timestep.obs["numbers"][:count, :-1, 0, -1, 0],
            parts.timestep.last[:count, :-1, 0],
        )
        delivered += stamps[~last].tolist()

        history = joined(rollouts[: index + 1]).timestep
        ends_later = np.cumsum(history.last[::-1], axis=0)[::-1] > 0
        assert sorted(delivered) == sorted(
            history.obs["numbers"][:, :, -1, 0][ends_later & ~history.last]
        )


@pytest.mark.parametrize("agent", ["dqn", "reinforce"])
def test_host_and_device_storage_train_the_same_weights(agent):
    def weights(storage):
        settings = {"learning_starts": 50} if agent == "dqn" else {"rollout_length": 8}
        replay = {"capacity": 200, "storage": storage}
        trainer = make_trainer(agent, probes.Stamped, agent=settings, replay=replay)
        state = trainer.init()
        for _ in range(10):
            state, _, report = trainer.advance(state)
        assert report.updates
        return state.learning.learner.agent.params

    assert_trees_close(weights("host"), weights("device"), 1e-5)


def test_reinforce_stops_before_it_would_overwrite_an_episode_that_has_just_ended():
    trainer = make_trainer(
        "reinforce",
        lambda: probes.Counter(8),
        agent={"rollout_length": 4},
        env={"num_envs": 1},
        replay={"capacity": 9},
    )
    state, _, _ = trainer.advance(trainer.init())
    with pytest.raises(RunError, match="has run for 8 steps"):
        trainer.advance(state)


def test_reinforce_makes_room_for_the_time_limit():
    trainer = make_trainer("reinforce", "CartPole-v1", env={"num_envs": 256})
    assert trainer.ring.length == 500 + trainer.config.agent.rollout_length


def test_a_million_atari_steps_take_7_1_gb_and_are_never_copied(monkeypatch):
    monkeypatch.setattr(memory_budget, "host_bytes", lambda: 16e9)
    trainer = make_trainer("dqn", "Pong", platform="cpu", replay={"capacity": 1_000_000})
    assert round(trainer.replay_bytes / 1e9, 1) == 7.1
    compiled = trainer.learn.lower(*shapes_of_learning(trainer)).compile().memory_analysis()
    assert compiled.alias_size_in_bytes > trainer.replay_bytes  # updated in place
    assert compiled.temp_size_in_bytes < 0.2e9


def test_a_capacity_that_cannot_fit_is_refused_with_one_that_can(monkeypatch):
    monkeypatch.setattr(memory_budget, "host_bytes", lambda: 4e9)
    with pytest.raises(UsageError, match=r"needs 7\.1 GB") as refusal:
        make_trainer("dqn", "Pong", replay={"capacity": 1_000_000, "storage": "host"})
    offered = int(re.search(r"capacity (\d+) would fit", str(refusal.value))[1])
    trainer = make_trainer("dqn", "Pong", replay={"capacity": offered, "storage": "host"})
    assert 2e9 < trainer.replay_bytes < 4e9


def test_replay_that_outgrows_a_gpu_goes_to_the_host(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(memory_budget, "device_bytes", lambda: 6e9)
    monkeypatch.setattr(memory_budget, "host_bytes", lambda: 32e9)
    for capacity, kind in (100_000, DeviceStorage), (1_000_000, HostStorage):
        trainer = make_trainer("dqn", "Pong", replay={"capacity": capacity})
        assert isinstance(trainer.ring.storage, kind)


@pytest.mark.parametrize("num_envs", [1, 3, 8])
def test_updates_and_target_copies_count_steps_whatever_the_envs(num_envs):
    settings = {"target_period": 501, "update_every": 10, "learning_starts": 0, "batch_size": 8}
    trainer = make_trainer(
        "dqn", probes.Counter, steps=12_000, agent=settings, env={"num_envs": num_envs}
    )

    def target(state):
        return np.array(jax.tree.leaves(state.learning.learner.agent.extra.params)[0])

    state, updates, copies = trainer.init(), 0, 0
    while state.steps < 12_000:
        before = target(state)
        state, _, report = trainer.advance(state)
        updates += int(report.updates)
        copies += (target(state) != before).any()
    one_iteration = num_envs * trainer.config.agent.rollout_length
    assert 1_200 <= updates <= 1_200 + one_iteration / 10
    assert copies == 23 + (updates * 10 >= 24 * 501)
