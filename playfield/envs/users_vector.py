"""A Gymnasium vector env that the user has built, and keeps."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, utils
from gymnasium.wrappers.vector import DictInfoToList

from playfield.envs.rows import Rows
from playfield.envs.settings import EnvSettings
from playfield.envs.spaces import Spaces
from playfield.errors import RunError
from playfield.timestep import TimeStep
from playfield.usercode import users_code


def resets_on_next_step(vector: gym.vector.VectorEnv) -> bool:
    """Only then is a final observation a row of its own."""
    # ALE's vector env overwrites the metadata of all others, so the attribute comes first.
    mode = getattr(vector.unwrapped, "autoreset_mode", vector.metadata.get("autoreset_mode"))
    return AutoresetMode(mode or AutoresetMode.NEXT_STEP) == AutoresetMode.NEXT_STEP


class UsersVectorEnv:
    reseed_period: int | None = None

    def __init__(self, vector: gym.vector.VectorEnv, settings: EnvSettings) -> None:
        self._vector, self.num_envs = DictInfoToList(vector), vector.num_envs
        self.spaces = Spaces(vector.single_observation_space, vector.single_action_space, settings)
        self.time_limit: int | None = None
        self.final_infos: list[dict[str, float]] = []
        self._call: Any = getattr(vector.unwrapped, "call", lambda *_: [False])
        self._has_method = all(self._call("has_wrapper_attr", "action_masks"))
        methods = [functools.partial(self._mask, index) for index in range(self.num_envs)]
        self._rows = Rows(self.spaces, [m if self._has_method else None for m in methods])

    def reset(self, seeds: np.ndarray) -> TimeStep:
        with users_code("the vector env's reset"):  # not every kind takes a list of seeds
            observations, infos = self._vector.reset(seed=int(seeds[0]))
        self._begin()
        for index, result in enumerate(zip(self._split(observations), infos, strict=True)):
            self._rows.add_reset(index, result)
        return self._rows.finish()

    def step(self, actions: np.ndarray, orders: np.ndarray | None = None) -> TimeStep:
        if orders is not None:  # on resuming, when every env starts again
            return self.reset(orders)
        space = self._vector.single_action_space
        decoded = self.spaces.actions.decode(actions)
        blank: Any = utils.create_empty_array(space, self.num_envs)
        batch = utils.concatenate(space, decoded, blank)
        with users_code("the vector env's step"):
            observations, *outcomes = self._vector.step(batch)
        self._begin()
        for index, result in enumerate(zip(self._split(observations), *outcomes, strict=True)):
            if self._rows.ended[index]:
                self._rows.add_reset(index, (result[0], result[-1]))
            else:
                self._rows.add_step(index, result, None)
        if self.time_limit and max(self._rows.lengths) > self.time_limit:
            raise RunError(
                f"an episode has not ended in {self.time_limit:,} steps, and one in a vector env "
                "cannot be cut from outside. Wrap each env in gymnasium.wrappers.TimeLimit."
            )
        self.final_infos = self._rows.final_infos
        return self._rows.finish()

    def close(self) -> None:
        """The vector env stays open for its owner."""

    def _begin(self) -> None:
        self._rows.begin()
        if self._has_method:
            with users_code("the vector env's action_masks"):
                self._masks = self._call("action_masks")

    def _mask(self, index: int) -> Any:
        return self._masks[index]

    def _split(self, observations: Any) -> Any:
        return utils.iterate(self._vector.observation_space, observations)
