"""From what the user typed or passed as ENV to a batch of envs."""

import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import gymnasium as gym

from playfield.envs import atari
from playfield.envs.base import VectorEnv
from playfield.envs.gymnasium_envs import GymnasiumEnvs, users_code
from playfield.envs.settings import EnvSettings
from playfield.errors import UsageError, unknown

EnvLike: TypeAlias = str | Callable[..., gym.Env]


@dataclass(frozen=True)
class EnvSource:
    """An env's id as a run records it, and its factory if one was passed from Python."""

    id: str
    factory: Callable[..., gym.Env] | None = None

    @classmethod
    def of(cls, env: EnvLike) -> "EnvSource":
        """Imports nothing: the user's code first runs in `open`."""
        if callable(env):
            return cls(_factory_id(env), env)
        if not isinstance(env, str):
            raise UsageError(
                f"the env must be a name, a class or a factory, not {env!r}: several copies are "
                "made. Pass its class, or a function that makes one."
            )
        place, _, name = env.rpartition(":")
        if place.endswith(".py"):
            return cls(f"{Path(place).expanduser().resolve()}:{name}")
        if env.endswith(".py"):
            raise UsageError(f"name the class or factory in that file too, as in {env}:MyEnv.")
        if place or env.startswith("<") or env in _registered():
            return cls(env)
        return cls(atari.full_id(env) or env)

    @property
    def is_atari(self) -> bool:
        return atari.is_atari(self.id)

    @property
    def protocol(self) -> dict[str, Any]:
        """The env settings that the id stands for."""
        return atari.protocol(self.id) if self.is_atari else {}

    @property
    def names_code(self) -> bool:
        """Whether opening this id imports a file or a module."""
        return ":" in self.id

    @property
    def is_importable(self) -> bool:
        """Whether another process can open the env from its id alone."""
        return not self.id.startswith("<")

    def open(self, settings: EnvSettings) -> VectorEnv:
        if self.is_atari:
            return atari.AtariEnvs(self.id, settings)
        for key in atari.STICKY:
            if getattr(settings, key) is not None:
                raise UsageError(f"{settings.option(key)} is for Atari games only.")
        factory = self.factory or _find_factory(self.id, settings)
        try:
            inspect.signature(factory).bind(**settings.kwargs)
        except TypeError as error:
            raise UsageError(f"--env.kwargs does not fit {self.id}: {error}.") from None
        return GymnasiumEnvs(functools.partial(factory, **settings.kwargs), settings)


def _factory_id(factory: Callable[..., gym.Env]) -> str:
    name = getattr(factory, "__qualname__", type(factory).__name__)
    module = sys.modules.get(getattr(factory, "__module__", ""))
    # Importing a script to find its env would run the script, training and all.
    if (
        module is None
        or module.__name__ == "__main__"
        or getattr(module, name, None) is not factory
    ):
        return f"<{name.rpartition('.')[2].strip('<>')} from Python>"
    return f"{module.__name__ if module.__package__ else module.__file__}:{name}"


def _registered() -> list[str]:
    """Gymnasium's ids, without ALE's. Some, such as Blackjack-v1, share a game's name."""
    return [key for key, spec in gym.registry.items() if "ale_py" not in str(spec.entry_point)]


def _find_factory(env_id: str, settings: EnvSettings) -> Callable[..., Any]:
    place, _, name = env_id.rpartition(":")
    members = vars(_import(place)) if place else {}
    if callable(members.get(name)):
        return members[name]
    registered = _registered()
    if name not in registered:
        own = [key for key, member in members.items() if callable(member)]
        advice = "Name a Gymnasium id, an Atari game (see `playfield list`) or my_env.py:MyEnv."
        raise unknown("env", name, [*registered, *(own if place else atari.games())], advice)
    return lambda **kwargs: _make_registered(name, settings.max_episode_steps, kwargs)


def _make_registered(name: str, limit: int | None, kwargs: dict[str, Any]) -> gym.Env:
    arguments: dict[str, Any] = {"max_episode_steps": limit, "disable_env_checker": True}
    try:
        return gym.make(name, **arguments | kwargs)
    except gym.error.DependencyNotInstalled as error:
        raise UsageError(f"{name} cannot start: {error}") from None
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise UsageError(f"--env.kwargs does not fit {name}: {error}.") from None


def _import(place: str) -> ModuleType:
    """Imports a module or a .py file, with its neighbours and the working directory in reach."""
    path = Path(place)
    is_file = path.suffix == ".py"
    for folder in [Path.cwd(), path.parent] if is_file else [Path.cwd()]:
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    with users_code(f"importing {place}"):
        if is_file:
            return _import_file(path)
        try:
            return importlib.import_module(place)
        except ModuleNotFoundError as error:
            if f"{place}.".startswith(f"{error.name}."):
                raise UsageError(f"there is no module named {place!r}.") from None
            raise


@functools.cache
def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        neighbours = [file.name for file in path.parent.glob("*.py")]
        raise unknown("file", path.name, neighbours, f"It is not in {path.parent}.")
    # A name of its own, so that a file called env.py or random.py replaces no other module.
    spec = importlib.util.spec_from_file_location(f"_playfield_env_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
