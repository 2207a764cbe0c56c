"""gymnax's envs as JAX envs. gymnax is imported only for an env that is named by its id."""

from typing import Any

import numpy as np
from gymnasium import spaces

from playfield.envs.jax_envs import JaxEnv
from playfield.errors import UsageError, unknown
from playfield.timestep import Array, Tree


class Gymnax(JaxEnv):
    """Takes what `gymnax.make` returns."""

    def __init__(self, env: Any, params: Any = None) -> None:
        self._env, self._params = env, env.default_params if params is None else params
        self.observation_space = _space(env.observation_space(self._params))
        self.action_space = _space(env.action_space(self._params))
        self.max_episode_steps = int(self._params.max_steps_in_episode)

    def reset(self, key: Array) -> tuple[Tree, Tree]:
        return self._env.reset_env(key, self._params)[::-1]

    def step(self, state: Tree, action: Tree, key: Array) -> tuple[Tree, Tree, Array, Array]:
        obs, after, reward, *_ = self._env.step_env(key, state, action, self._params)
        # Before version 1, its `done` does not tell a time limit from a termination.
        endless = self._params.replace(max_steps_in_episode=2**31 - 1)
        return after, obs, reward, self._env.step_env(key, state, action, endless)[3]


def from_registry(name: str, /, **kwargs: Any) -> Gymnax:
    try:
        import gymnax
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{error.name} is not installed. gymnax pins an older JAX, so add it with: pip install "
            "--no-deps gymnax && pip install matplotlib seaborn"
        ) from None
    if name not in gymnax.registered_envs:
        raise unknown("gymnax env", name, gymnax.registered_envs)
    return Gymnax(*gymnax.make(name, **kwargs))


def _space(space: Any) -> spaces.Space:
    match getattr(space, "spaces", None):
        case dict(parts):
            return spaces.Dict({key: _space(part) for key, part in parts.items()})
        case list(parts) | tuple(parts):
            return spaces.Tuple(map(_space, parts))
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    low, high = (np.full(space.shape, end, np.float32) for end in (space.low, space.high))
    return spaces.Box(low, high)
