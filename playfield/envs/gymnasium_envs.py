"""Gymnasium envs, stepped one after another in this process."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from playfield.envs.base import opening
from playfield.envs.settings import EnvSettings
from playfield.envs.spaces import Spaces
from playfield.errors import EnvError, PlayfieldError, RunError, UsageError
from playfield.timestep import TimeStep


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Marks what the user's own code raises, so that their traceback is shown."""
    try:
        yield
    except PlayfieldError:
        raise
    except Exception as error:
        raise EnvError(f"{doing} raised {type(error).__name__}: {error}") from error


class GymnasiumEnvs:
    def __init__(self, factory: Callable[[], gym.Env], settings: EnvSettings) -> None:
        self.num_envs = settings.num_envs
        with contextlib.ExitStack() as opened:
            self._envs: list[gym.Env] = []
            for _ in range(self.num_envs):
                with users_code("creating the env"):
                    env = factory()
                _check_interface(env)
                opened.callback(getattr(env, "close", lambda: None))
                self._envs.append(env)
            if len({id(getattr(env, "unwrapped", env)) for env in self._envs}) < self.num_envs:
                raise UsageError(
                    "the factory returned the same env twice. Make a new one on each call, or "
                    "use --env.num-envs 1."
                )
            self.spaces = Spaces(env.observation_space, env.action_space, settings.frame_stack)
            self._opened = opened.pop_all()
        registered_limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
        self.time_limit = settings.max_episode_steps or registered_limit

    def reset(self, seeds: np.ndarray) -> TimeStep:
        self._ended = [False] * self.num_envs
        self._lengths = [0] * self.num_envs
        timestep = opening(self._blank_obs())
        for index, seed in enumerate(seeds.tolist()):
            self._start_episode(index, seed, timestep.obs)
        return self._checked(timestep)

    def step(self, actions: np.ndarray) -> TimeStep:
        first = np.array(self._ended)
        obs = self._blank_obs()
        rewards = np.zeros(self.num_envs)
        discounts = np.ones(self.num_envs, np.float32)
        for index, action in enumerate(self.spaces.decode(actions)):
            if self._ended[index]:
                self._start_episode(index, None, obs)
                continue
            try:  # `users_code` would cost as much as a small env's step
                result = self._envs[index].step(action)
            except Exception as error:
                raise EnvError(f"{self._place(index)}: step raised {error!r}") from error
            self._lengths[index] += 1
            if not isinstance(result, tuple) or len(result) != 5:
                raise UsageError(
                    "the env's step must return (observation, reward, terminated, truncated, "
                    "info). The old Gym API's `done` is `terminated`, or `truncated` at a time "
                    "limit."
                )
            observation, reward, terminated, truncated, _ = result
            self._store(index, observation, obs)
            try:
                rewards[index] = reward if type(reward) is float else np.asarray(reward).item()
            except (TypeError, ValueError):
                raise RunError(f"{self._place(index)}: the reward is {reward!r}.") from None
            if terminated:
                discounts[index] = 0
            self._ended[index] = bool(
                terminated or truncated or self._lengths[index] == self.time_limit
            )
        return self._checked(TimeStep(obs, rewards, discounts, first, np.array(self._ended)))

    def close(self) -> None:
        self._opened.close()

    def _blank_obs(self) -> np.ndarray:
        spec = self.spaces.spec
        return np.empty((self.num_envs, *spec.obs_shape), spec.obs_dtype)

    def _start_episode(self, index: int, seed: int | None, obs: np.ndarray) -> None:
        self._ended[index], self._lengths[index] = False, 0
        with users_code(f"env {index}: reset"):
            result = self._envs[index].reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], dict):
            raise UsageError("the env's reset must end with `return observation, {}`.")
        self._store(index, result[0], obs)

    def _store(self, index: int, observation: Any, obs: np.ndarray) -> None:
        try:
            obs[index] = self.spaces.encode(observation)
        except (LookupError, TypeError, ValueError) as error:
            raise RunError(
                f"{self._place(index)}: the observation does not fit "
                f"{self.spaces.observation}: {error}"
            ) from None

    def _checked(self, timestep: TimeStep) -> TimeStep:
        for field, values in ("observation", timestep.obs), ("reward", timestep.reward):
            if values.dtype != np.uint8 and not np.isfinite(values).all():
                index = int(np.argwhere(~np.isfinite(values))[0, 0])
                raise RunError(f"{self._place(index)}: the {field} holds NaN, infinity or None.")
        return timestep

    def _place(self, index: int) -> str:
        return f"env {index}, step {self._lengths[index]} of its episode"


def _check_interface(env: Any) -> None:
    for name in ("observation_space", "action_space", "reset", "step"):
        if not hasattr(env, name):
            raise UsageError(f"{type(env).__name__} is not a Gymnasium env: it has no {name}.")
    if isinstance(env, gym.vector.VectorEnv):
        raise UsageError("give one env, not a vector env, and set --env.num-envs.")
    try:
        inspect.signature(env.reset).bind(seed=0)
    except TypeError:
        raise UsageError(
            "the env's reset takes no seed. Write `def reset(self, *, seed=None, options=None)`, "
            "and call `super().reset(seed=seed)` in it."
        ) from None
