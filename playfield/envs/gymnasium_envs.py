"""Gymnasium envs, stepped one after another in this process."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from playfield.envs.base import CARRY_ON, REST
from playfield.envs.rows import Rows
from playfield.envs.settings import EnvSettings
from playfield.envs.spaces import MASK_NAMES, Spaces
from playfield.errors import UsageError, UserCodeError
from playfield.timestep import TimeStep
from playfield.usercode import users_code

type Maker = Callable[[], gym.Env]


class GymnasiumEnvs:
    reseed_period: int | None = 1_000

    def __init__(
        self,
        makers: Sequence[Maker],
        settings: EnvSettings,
        first_index: int = 0,
        owned: bool = True,
    ) -> None:
        """Envs that are not `owned` are left open for the user who passed them."""
        self.num_envs = len(makers)
        self.envs: list[gym.Env] = []
        with contextlib.ExitStack() as opened:
            for make in makers:
                with users_code(f"creating env {first_index + len(self.envs)}"):
                    env = make()
                check_interface(env)
                if owned:
                    opened.callback(getattr(env, "close", lambda: None))
                    _refuse_normalisers(env)
                self.envs.append(env)
            check_distinct(self.envs)
            self.spaces = Spaces(env.observation_space, env.action_space, settings)
            self._opened = opened.pop_all()
        self._rows = Rows(self.spaces, [_mask_method(env) for env in self.envs], first_index)
        registered_limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
        self.time_limit = settings.max_episode_steps or registered_limit
        self.final_infos: list[dict[str, float]] = []

    def reset(self, seeds: Any) -> TimeStep:
        self._rows.begin()
        for index, seed in enumerate(np.asarray(seeds).tolist()):
            self._start_episode(index, seed)
        return self._rows.finish()

    def step(self, actions: np.ndarray, orders: np.ndarray | None = None) -> TimeStep:
        rows = self._rows
        rows.begin()
        for index, action in enumerate(self.spaces.actions.decode(actions)):
            order = CARRY_ON if orders is None else int(orders[index])
            if order == REST:
                continue
            if order != CARRY_ON or rows.ended[index]:
                self._start_episode(index, None if order == CARRY_ON else order)
                continue
            try:  # `users_code` would cost as much as a small env's step
                result = self.envs[index].step(action)
            except Exception as error:
                place = rows.place(index, ahead=1)
                raise UserCodeError(f"{place}: step raised {error!r}") from error
            rows.add_step(index, result, self.time_limit)
        self.final_infos = rows.final_infos
        return rows.finish()

    def close(self) -> None:
        with users_code("closing the env"):
            self._opened.close()

    def _start_episode(self, index: int, seed: int | None) -> None:
        with users_code(f"{self._rows.place(index)}: reset"):
            result = self.envs[index].reset(seed=seed)
        self._rows.add_reset(index, result)


def check_interface(env: Any) -> None:
    for name in ("observation_space", "action_space", "reset", "step"):
        if not hasattr(env, name):
            raise UsageError(
                f"{type(env).__name__} is not a Gymnasium env: it has no {name}. An env sets "
                "observation_space and action_space, and defines reset and step."
            )
    if isinstance(env, gym.vector.VectorEnv):
        raise UsageError(
            "the factory must make one env, which is then made --env.num-envs times. From Python, "
            "a vector env can also be passed as it is."
        )
    try:
        inspect.signature(_core(env).reset).bind(seed=0)
    except TypeError:
        raise UsageError(
            "the env's reset takes no seed, as in the old Gym API. Write `def reset(self, *, "
            "seed=None, options=None)`, call `super().reset(seed=seed)` in it, and end it with "
            "`return observation, {}`."
        ) from None


def _core(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def check_distinct(envs: Sequence[Any]) -> None:
    if len({id(_core(env)) for env in envs}) < len(envs):
        raise UsageError(
            "the factory returned the same env twice. Make a new one on each call, or use "
            "--env.num-envs 1."
        )


def _refuse_normalisers(env: Any) -> None:
    while isinstance(env, gym.Wrapper):
        is_one = isinstance(env, gym.wrappers.NormalizeObservation | gym.wrappers.NormalizeReward)
        if is_one and env.update_running_mean:  # type: ignore[attr-defined]
            raise UsageError(
                f"remove the wrapper {type(env).__name__}: its statistics would be lost when "
                "training ends. Playfield scales observations and rewards itself, and saves how."
            )
        env = env.env


def _mask_method(env: Any) -> Callable[[], Any] | None:
    """Reads the mask from a method that needs no arguments, or from an attribute."""
    read = env.get_wrapper_attr if isinstance(env, gym.Wrapper) else functools.partial(getattr, env)
    for name in MASK_NAMES:
        try:
            found = inspect.getattr_static(_core(env), name, None)
            if isinstance(found, property) or not callable(found := read(name)):
                return functools.partial(read, name)
            inspect.signature(found).bind()
            return found
        except AttributeError, TypeError:
            continue
    return None
