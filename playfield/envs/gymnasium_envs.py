"""Gymnasium envs, stepped one after another in this process."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from playfield.envs.rows import Rows
from playfield.envs.settings import EnvSettings
from playfield.envs.spaces import Spaces
from playfield.errors import UsageError, UserCodeError
from playfield.timestep import TimeStep
from playfield.usercode import users_code

Maker: TypeAlias = Callable[[], gym.Env]


class GymnasiumEnvs:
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
        cores: set[int] = set()
        with contextlib.ExitStack() as opened:
            for make in makers:
                with users_code(f"creating env {first_index + len(self.envs)}"):
                    env = make()
                check_interface(env)
                if id(_core(env)) in cores:
                    raise UsageError(
                        "the factory returned the same env twice. Make a new one on each call, or "
                        "use --env.num-envs 1."
                    )
                if owned:
                    opened.callback(getattr(env, "close", lambda: None))
                self.envs.append(env)
                cores.add(id(_core(env)))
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

    def step(self, actions: np.ndarray) -> TimeStep:
        rows = self._rows
        rows.begin()
        for index, action in enumerate(self.spaces.actions.decode(actions)):
            if rows.ended[index]:
                self._start_episode(index, None)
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


def _mask_method(env: Any) -> Callable[[], Any] | None:
    if isinstance(env, gym.Wrapper) and env.has_wrapper_attr("action_masks"):
        return env.get_wrapper_attr("action_masks")
    return getattr(env, "action_masks", None)
