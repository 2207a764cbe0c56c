"""Classic control, with the constants, spaces and time limits of Gymnasium's envs."""

import functools
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

from playfield.envs.jax_envs import BUILT_IN, JaxEnv
from playfield.timestep import Array

type Step = tuple[Array, Array, Array, Array]


def _within(*limits: float) -> Box:
    return Box(-np.array(limits, np.float32), np.array(limits, np.float32))


def _wrapped(angle: Array) -> Array:
    return (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi


class Classic(JaxEnv):
    """Its state is that of Gymnasium's env, which can therefore draw it."""

    @functools.cached_property
    def _twin(self) -> Any:
        ids = {place.partition(":")[2]: name for name, place in BUILT_IN.items()}
        name = next(ids[kind.__name__] for kind in type(self).__mro__ if kind.__name__ in ids)
        return gym.make(name.removeprefix("jax/"), render_mode="rgb_array").unwrapped

    def render(self, state: Array) -> Array:
        self._twin.state, self._twin.last_u = state, None
        return self._twin.render()


class CartPole(Classic):
    """Barto, Sutton and Anderson (1983)."""

    TRACK, TILT = 2.4, np.radians(12)
    observation_space = _within(2 * TRACK, np.inf, 2 * TILT, np.inf)
    action_space = Discrete(2)
    max_episode_steps = 500

    def reset(self, key: Array) -> tuple[Array, Array]:
        state = jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)
        return state, state

    def step(self, state: Array, action: Array, key: Array) -> Step:
        _, speed, angle, spin = state
        pole, total, half_length = 0.1, 1.1, 0.5
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        push = (20 * action - 10 + pole * half_length * spin**2 * sin) / total
        turning = (9.8 * sin - cos * push) / (half_length * (4 / 3 - pole * cos**2 / total))
        speeding = push - pole * half_length * turning * cos / total
        state += 0.02 * jnp.array([speed, speeding, spin, turning])
        return state, state, 1.0, (abs(state[0]) > self.TRACK) | (abs(state[2]) > self.TILT)


class Acrobot(Classic):
    """Sutton (1996), with the equations of Sutton and Barto's book."""

    FASTEST = np.array([4 * np.pi, 9 * np.pi], np.float32)
    observation_space = _within(1, 1, 1, 1, *FASTEST)
    action_space = Discrete(3)
    max_episode_steps = 500

    def reset(self, key: Array) -> tuple[Array, Array]:
        state = jax.random.uniform(key, (4,), minval=-0.1, maxval=0.1)
        return state, self._seen(state)

    def step(self, state: Array, action: Array, key: Array) -> Step:
        seconds, slopes = 0.2, [jnp.zeros(4)]
        for share in 0, 0.5, 0.5, 1:  # Runge-Kutta
            slopes.append(self._slope(state + share * seconds * slopes[-1], action - 1))
        state += seconds / 6 * (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4])
        state = jnp.concatenate([_wrapped(state[:2]), state[2:].clip(-self.FASTEST, self.FASTEST)])
        is_high = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
        return state, self._seen(state), is_high - 1.0, is_high

    def _slope(self, state: Array, torque: Array) -> Array:
        """Each link has a length, mass and inertia of 1."""
        upper, lower, upper_spin, lower_spin = state
        sin, cos = jnp.sin(lower), jnp.cos(lower)
        inertia, coupling = 3.5 + cos, 1.25 + cos / 2
        on_lower = 4.9 * jnp.sin(upper + lower)
        on_upper = (
            on_lower + 14.7 * jnp.sin(upper) - sin * lower_spin * (lower_spin / 2 + upper_spin)
        )
        net = torque + coupling / inertia * on_upper - sin * upper_spin**2 / 2 - on_lower
        lower_turning = net / (1.25 - coupling**2 / inertia)
        upper_turning = -(coupling * lower_turning + on_upper) / inertia
        return jnp.array([upper_spin, lower_spin, upper_turning, lower_turning])

    def _seen(self, state: Array) -> Array:
        sides = [side(angle) for angle in state[:2] for side in (jnp.cos, jnp.sin)]
        return jnp.array([*sides, *state[2:]])


class Pendulum(Classic):
    observation_space = _within(1, 1, 8)
    action_space = _within(2)
    max_episode_steps = 200

    def reset(self, key: Array) -> tuple[Array, Array]:
        state = jax.random.uniform(key, (2,), minval=-1) * jnp.array([jnp.pi, 1])
        return state, self._seen(state)

    def step(self, state: Array, action: Array, key: Array) -> Step:
        (angle, spin), (torque,) = state, action
        cost = _wrapped(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = (spin + 0.05 * (15 * jnp.sin(angle) + 3 * torque)).clip(-8, 8)
        state = jnp.array([angle + 0.05 * spin, spin])
        return state, self._seen(state), -cost, False

    def _seen(self, state: Array) -> Array:
        return jnp.array([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])


class MountainCar(Classic):
    """Moore (1990)."""

    observation_space = Box(np.array([-1.2, -0.07], np.float32), np.array([0.6, 0.07], np.float32))
    action_space = Discrete(3)
    max_episode_steps = 200

    def reset(self, key: Array) -> tuple[Array, Array]:
        state = jnp.array([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0])
        return state, state

    def step(self, state: Array, action: Array, key: Array) -> Step:
        position, speed = state
        speed = (speed + 0.001 * (action - 1) - 0.0025 * jnp.cos(3 * position)).clip(-0.07, 0.07)
        position = (position + speed).clip(-1.2, 0.6)
        state = jnp.array([position, jnp.where(position <= -1.2, jnp.maximum(speed, 0), speed)])
        return state, state, -1.0, (position >= 0.5) & (speed >= 0)
