"""Tiny envs whose true values are known."""

import copy
import time

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Probe(gym.Env):
    """Subclasses say what is seen, what is paid, and how long an episode lasts."""

    observation_space = Box(-np.inf, np.inf, (1,), np.float32)
    action_space = Discrete(2)
    length = 1
    cut = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.sign = self.np_random.choice([-1, 1])
        return self._observation(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = self.pay(action)
        self.time += 1
        over = self.time == self.length
        return self._observation(), reward, over and not self.cut, over and self.cut, {}

    def _observation(self):
        return np.array(self.see(), np.float32).reshape(self.observation_space.shape)

    def see(self):
        return self.time

    def pay(self, action):
        return 1.0


class ConstantReward(Probe):
    """One step that pays 1."""


class DelayedReward(Probe):
    """Pays 1 on the second of two steps."""

    length = 2

    def pay(self, action):
        return float(self.time)


class TimeLimit(Probe):
    """Always looks the same and pays 1, and is cut after five steps."""

    length, cut = 5, True

    def see(self):
        return 0


class Choice(Probe):
    """Shows a sign, and pays for the action that matches it."""

    def see(self):
        return self.sign

    def pay(self, action):
        return float(action == (self.sign > 0))


class Aim(Choice):
    """Continuous: the best action is 13 or 17, by the sign shown."""

    action_space = Box(10, 20, (1,), np.float32)

    def pay(self, action):
        return -abs(float(action[0]) - (15 + 2 * self.sign)) / 5


class Cue(Choice):
    """Shows the sign at step 0, and asks for it at step 8."""

    observation_space = Box(-1, 1, (2,), np.float32)
    length = 9

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:  # a wait before the first cue staggers the envs
            self.time = -int(self.np_random.integers(9))
        return self._observation(), {}

    def see(self):
        return self.sign * (self.time == 0), self.time == 8

    def pay(self, action):
        return super().pay(action) * (self.time == 8)


class Counter(Probe):
    """Shows its step, and pays 1, 2, 3, ..."""

    def __init__(self, length=3, cut=False):
        self.length, self.cut = length, cut

    def pay(self, action):
        return self.time + 1.0


class Stamped(Probe):
    """Episodes of 1 to 6 steps with either ending. No two observations are alike, and none is 0."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.stamp = seed % 1000 * 10_000
        result = super().reset(seed=seed)
        self.length, self.cut = self.np_random.integers(1, 7), self.sign > 0
        return result

    def see(self):
        self.stamp += 1
        return self.stamp

    def pay(self, action):
        return self.np_random.integers(1, 10) / 4


class Pixels(Choice):
    """Lights the left or the right half of an image."""

    observation_space = Box(0, 255, (3, 40, 44), np.uint8)

    def _observation(self):
        image = np.zeros(self.observation_space.shape, np.uint8)
        image[..., :22] = 200 * (self.sign < 0)
        image[..., 22:] = 200 * (self.sign > 0)
        return image


class Breaks(Counter):
    """Goes wrong at its 50th step."""

    def __init__(self, how):
        super().__init__(length=100)
        self.how = how

    def see(self):
        return np.nan if self.time == 50 and self.how == "nan" else self.time

    def pay(self, action):
        if self.time == 49 and self.how == "raise":
            raise KeyError("the valve is stuck")
        return 1.0


class Slow(Probe):
    length = 100

    def __init__(self, delay):
        self.delay = delay

    def pay(self, action):
        if self.delay:
            time.sleep(self.delay)
        return 1.0


class Echo(gym.Env):
    """Has any spaces, shows random observations, and notes the actions that it gets."""

    def __init__(self, observation_space=None, action_space=None):
        self.observation_space = copy.deepcopy(
            Discrete(1) if observation_space is None else observation_space
        )
        self.action_space = Discrete(2) if action_space is None else action_space
        self.actions = []

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.actions.append(action)
        return self.observation_space.sample(), 1.0, len(self.actions) % 3 == 0, False, {}


class Masked(Probe):
    """Pays nothing on the first step, and 1, 9 or 2 on the second, where the 9 is illegal.

    The first observation's mask forbids action 0, and the terminal one's is empty.
    """

    action_space = Discrete(3)
    length = 2

    def __init__(self, source="info"):
        self.source = source
        if source == "observation":
            mask = Box(0, 1, (3,), np.int8)
            self.observation_space = Dict(time=Probe.observation_space, action_mask=mask)
        if source == "method":
            self.action_masks = self.mask

    def mask(self):
        return np.int8([[0, 1, 1], [1, 0, 1], [0, 0, 0]][self.time])

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self._info()

    def step(self, action):
        assert self.mask()[action], "an illegal action"
        return *super().step(action)[:4], self._info()

    def _info(self):
        return {"action_mask": self.mask()} if self.source == "info" else {}

    def _observation(self):
        clock = np.float32([self.time])
        return (
            {"action_mask": self.mask(), "time": clock} if self.source == "observation" else clock
        )

    def pay(self, action):
        return self.time * [1.0, 9.0, 2.0][action]


class Medley(gym.Env):
    """Each episode is one of the probes, and the observation says which."""

    kinds = ConstantReward, DelayedReward, TimeLimit, Choice, Masked
    observation_space = Box(-1, 2, (6,), np.float32)

    def __init__(self, is_continuous=False):
        self.is_continuous = is_continuous
        self.action_space = Box(-1, 1, ()) if is_continuous else Discrete(3)
        self.probes = [kind() for kind in self.kinds[: 5 - is_continuous]]

    @classmethod
    def view(cls, kind, seen):
        return np.float32([*(kind is other for other in cls.kinds), seen])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.probe = self.probes[self.np_random.integers(len(self.probes))]
        self.probe.np_random = self.np_random
        return self._shown(*self.probe.reset())

    def step(self, action):
        return self._shown(*self.probe.step(int(action > 0 if self.is_continuous else action)))

    def _shown(self, seen, *rest):
        return self.view(type(self.probe), *seen), *rest[:-1], {"action_mask": [1, 1, 0]} | rest[-1]


if "probes/Counter-v0" not in gym.registry:  # tests also import this file by its path
    gym.register("probes/Counter-v0", Counter, kwargs={"length": 1000}, max_episode_steps=3)
