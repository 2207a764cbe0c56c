"""Envs written in JAX, which train inside one compiled program."""

import functools
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable

from gymnasium import spaces

from playfield.errors import unknown
from playfield.timestep import Array, Tree

# Named rather than imported, so that listing them does not load JAX.
BUILT_IN = {
    "jax/CartPole-v1": "classic:CartPole",
    "jax/Acrobot-v1": "classic:Acrobot",
    "jax/Pendulum-v1": "classic:Pendulum",
    "jax/MountainCar-v0": "classic:MountainCar",
    "jax/Catch-v0": "catch:Catch",
}


class JaxEnv(ABC):
    """One env as pure functions. Playfield batches it, restarts it and applies its time limit."""

    observation_space: spaces.Space
    action_space: spaces.Space
    max_episode_steps: int | None = None

    @abstractmethod
    def reset(self, key: Array) -> tuple[Tree, Tree]:
        """The first state, and its observation."""

    @abstractmethod
    def step(self, state: Tree, action: Tree, key: Array) -> tuple[Tree, Tree, Array, Array]:
        """The next state, its observation, the reward, and whether the episode has terminated."""

    def render(self, state: Tree) -> Array | None:
        """A picture for videos, as [height, width, 3] bytes. It is not traced."""
        return None


def is_named(env_id: str) -> bool:
    return ":" not in env_id and env_id.startswith(("jax/", "gymnax/"))


def named(env_id: str) -> Callable[..., JaxEnv]:
    if env_id.startswith("gymnax/"):
        from playfield.envs.jax_envs.gymnax import from_registry

        return functools.partial(from_registry, env_id.removeprefix("gymnax/"))
    if env_id not in BUILT_IN:
        raise unknown("env", env_id, BUILT_IN)
    return pkgutil.resolve_name(f"{__name__}.{BUILT_IN[env_id]}")
