"""Envs come back by replaying their actions, and only while they repeat."""

import itertools

import numpy as np
import probes
import pytest
from gymnasium.vector import SyncVectorEnv
from helpers import assert_trees_close, open_envs

from playfield.envs import journal
from playfield.envs.journal import Journal


def opened(env, period=20, **settings):
    envs = open_envs(env, **{"num_envs": 2} | settings)
    envs.reseed_period = envs.reseed_period and period
    log = Journal(envs)
    log.reset(np.int32([1, 2]))
    return log


def play(log, steps):
    return [log.step(actions) for actions in np.random.default_rng(0).integers(2, size=(steps, 2))]


@pytest.mark.parametrize(
    ("env", "steps"), [("CartPole-v1", 1), ("CartPole-v1", 300), ("ALE/Qbert-v5", 500)]
)
def test_an_env_comes_back_exactly_from_a_short_log(env, steps):
    limit = {"max_episode_steps": 150}
    first, second = opened(env, **limit), opened(env, **limit)
    play(first, steps)
    assert len(first.state()["actions"]) <= 171
    assert not second.restore(first.state(), replay=True).any()
    assert_trees_close(play(second, 160), play(first, 160))


class Device(probes.Counter):
    """Drifts after its third step, and counts how often it is driven."""

    drift = itertools.count()

    def __init__(self, drifts=True):
        super().__init__(length=-1)
        self.driven, self.offset = 0, drifts * next(self.drift)

    def see(self):
        return self.time + (self.time >= 3) * self.offset

    def pay(self, action):
        self.driven += 1
        return 0.0


@pytest.mark.parametrize(("replay", "driven"), [(True, [3, 10]), (False, [0, 0])])
def test_a_device_is_driven_only_while_it_repeats(replay, driven):
    drifts = itertools.cycle([True, False])
    first, second = (opened(lambda: Device(next(drifts))) for _ in range(2))
    play(first, 10)
    lost = second.restore(first.state(), replay)
    assert [env.driven for env in second._envs.envs] == driven
    assert lost.tolist() == play(second, 1)[0].first.tolist() == [True, not replay]


def test_an_endless_episode_is_not_replayed_beyond_the_limit(monkeypatch):
    monkeypatch.setattr(journal, "LONGEST", 50)
    first, second = (opened(lambda: Device(False)) for _ in range(2))
    play(first, 500)
    assert len(first.state()["actions"]) == 1
    assert second.restore(first.state(), replay=True).all()
    assert not any(env.driven for env in second._envs.envs)


def test_a_users_vector_env_starts_again():
    first, second = (opened(SyncVectorEnv([probes.Counter] * 2)) for _ in range(2))
    play(first, 2)
    assert second.restore(first.state(), replay=True).all()
    assert [row.obs["numbers"][0, 0] for row in play(second, 3)] == [0, 1, 2]
