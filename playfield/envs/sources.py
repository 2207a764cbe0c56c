"""From what the user typed or passed as ENV to a batch of envs."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from playfield import usercode
from playfield.envs import atari, jax_envs
from playfield.envs.base import VectorEnv
from playfield.envs.gymnasium_envs import GymnasiumEnvs, Maker, check_distinct, check_interface
from playfield.envs.jax_envs import JaxEnv
from playfield.envs.settings import EnvSettings
from playfield.envs.users_vector import UsersVectorEnv, resets_on_next_step
from playfield.envs.workers import open_envs
from playfield.errors import UsageError, unknown

type EnvLike = str | Callable[..., gym.Env] | gym.Env | gym.vector.VectorEnv | JaxEnv | type[JaxEnv]


@dataclass(frozen=True)
class EnvSource:
    """An env's id as a run records it, and what was passed from Python, if anything."""

    id: str
    factory: Callable[..., Any] | JaxEnv | None = None  # a JAX env has no state, so one makes many
    built: Any = None  # an env or a vector env, of which no copy can be made

    @classmethod
    def of(cls, env: EnvLike) -> EnvSource:
        """Imports nothing: the user's code first runs in `open`."""
        if isinstance(env, str):
            if ":" in env or env.endswith(".py"):
                return cls(usercode.reference_to(env))
            is_known = not usercode.is_importable(env) or env in _registered()
            return cls(env if is_known else atari.full_id(env) or env)
        if isinstance(env, JaxEnv):
            return cls(usercode.reference_to(env, keep=False), env)
        if hasattr(env, "step") and not isinstance(env, type):
            return cls(usercode.reference_to(getattr(env, "unwrapped", env), keep=False), built=env)
        if callable(env):
            return cls(usercode.reference_to(env, keep=False), env)
        raise UsageError(f"the env must be a name, a class, a factory or an env, not {env!r}.")

    @property
    def is_atari(self) -> bool:
        return atari.is_atari(self.id)

    @property
    def kind(self) -> str:
        """Which presets it gets."""
        return "atari" if self.is_atari else "jax" if jax_envs.is_named(self.id) else "other"

    @property
    def protocol(self) -> dict[str, Any]:
        """The env settings that the source stands for."""
        if self.built is not None:
            return {"num_envs": getattr(self.built, "num_envs", 1)}
        return atari.protocol(self.id) if self.is_atari else {}

    @property
    def is_importable(self) -> bool:
        """Whether another process can open the env from its id alone."""
        return usercode.is_importable(self.id)

    def open(self, settings: EnvSettings) -> VectorEnv:
        if self.is_atari:
            return atari.AtariEnvs(self.id, settings)
        settings.refuse(atari.STICKY, "is for Atari games only")
        if self.built is not None:
            return self._adopt(settings)
        if self.is_jax(settings):
            from playfield.envs.jax_envs.batch import JaxEnvs

            with usercode.users_code("making the env"):
                env = self.factory
                env = env if isinstance(env, JaxEnv) else self._with_arguments(settings)()
            return JaxEnvs(env, settings)
        if self.factory and settings.workers is None:
            # A worker would miss what the script has changed in modules, and copy what it shares.
            settings = settings.model_copy(update={"workers": 0})
        return open_envs([self.maker(settings)] * settings.num_envs, settings)

    def maker(self, settings: EnvSettings) -> Maker:
        """Makes one Gymnasium env, with its arguments and wrappers."""
        return functools.partial(_wrapped, self._with_arguments(settings), _find_wrappers(settings))

    def is_jax(self, settings: EnvSettings) -> bool:
        """Raises if the name or the arguments are wrong."""
        if self.is_atari or self.built is not None:
            return False
        if isinstance(self.factory, JaxEnv):
            settings.refuse(["kwargs"], "cannot be used with an env that is already built")
            return True
        factory = self._with_arguments(settings).func
        return self.kind == "jax" or (isinstance(factory, type) and issubclass(factory, JaxEnv))

    def _with_arguments(self, settings: EnvSettings) -> functools.partial[Any]:
        factory: Any = self.factory or _find_factory(self.id, settings.max_episode_steps)
        _check_arguments(f"--env.kwargs does not fit {self.id}", factory, **settings.kwargs)
        return functools.partial(factory, **settings.kwargs)

    @property
    def opens_anywhere(self) -> bool:
        """Whether a new process that has only the id gets the very same env."""
        if self.factory is not None or self.built is not None:
            return False
        spec = gym.registry.get(self.id)
        return (
            self.kind != "other" or spec is None or str(spec.entry_point).startswith("gymnasium.")
        )

    def _adopt(self, settings: EnvSettings) -> VectorEnv:
        reason = "cannot be used with an env that is already built. Pass a class or a factory"
        settings.refuse(["kwargs", "workers"], reason)
        if settings.num_envs != self.protocol["num_envs"]:
            raise UsageError(f"--env.num-envs {settings.num_envs} {reason}.")
        if not isinstance(self.built, gym.vector.VectorEnv):
            make = functools.partial(_wrapped, lambda: self.built, _find_wrappers(settings))
            return GymnasiumEnvs([make], settings, owned=False)
        settings.refuse(["wrappers", "max_episode_steps"], reason)
        check_distinct(getattr(self.built.unwrapped, "envs", []))
        if resets_on_next_step(self.built):
            return UsersVectorEnv(self.built, settings)
        if type(self.built) is gym.vector.SyncVectorEnv:
            makers = [iter(self.built.envs).__next__] * settings.num_envs
            return GymnasiumEnvs(makers, settings, owned=False)
        raise UsageError(
            "this vector env does not return an episode's final observation as a step of its own. "
            "Build it with autoreset_mode=gymnasium.vector.AutoresetMode.NEXT_STEP."
        )


def _wrapped(make: Maker, wrappers: Sequence[Callable[[gym.Env], gym.Env]]) -> gym.Env:
    env = make()
    if isinstance(env, JaxEnv):
        raise UsageError("name a JAX env by its class, with its arguments in --env.kwargs.")
    if hasattr(env, "reset") and "key" in inspect.signature(env.reset).parameters:
        raise UsageError("an env whose reset takes a key must subclass playfield.JaxEnv.")
    check_interface(env)
    for wrap in wrappers:
        env = wrap(env)
    return env


def _check_arguments(problem: str, function: Any, /, *args: Any, **kwargs: Any) -> None:
    try:
        signature = inspect.signature(function)
        signature.bind_partial(*args, **kwargs)  # a typo is named before what it leaves missing
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"{problem}: {error}. It takes {signature}.") from None


def _registered() -> list[str]:
    """Gymnasium's ids, without ALE's. Some, such as Blackjack-v1, share a game's name."""
    return [key for key, spec in gym.registry.items() if "ale_py" not in str(spec.entry_point)]


def _find_factory(env_id: str, limit: int | None) -> Callable[..., Any]:
    if jax_envs.is_named(env_id):
        return jax_envs.named(env_id)
    place, _, name = env_id.rpartition(":")
    members = usercode.callables_in(place) if place else {}
    if name in members:
        return members[name]
    registered = _registered()
    if name not in registered:
        advice = (
            "Name a Gymnasium id, an Atari game (see `playfield list`) or my_env.py:MyEnv. An id "
            f"from another package needs its module in front: their_module:{name}."
        )
        raise unknown("env", name, [*registered, *(members if place else atari.games())], advice)
    return functools.partial(_make_registered, name, limit)


def _make_registered(name: str, limit: int | None, /, **kwargs: Any) -> gym.Env:
    arguments: dict[str, Any] = {"max_episode_steps": limit, "disable_env_checker": True}
    try:
        return gym.make(name, **arguments | kwargs)
    except gym.error.DependencyNotInstalled as error:
        raise UsageError(f"{name} cannot start: {error}") from None
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise UsageError(f"--env.kwargs does not fit {name}: {error}.") from None


def _find_wrappers(settings: EnvSettings) -> list[Callable[[gym.Env], gym.Env]]:
    wrappers: list[Callable[[gym.Env], gym.Env]] = []
    for entry in settings.wrappers:
        ((name, kwargs),) = entry.items()
        wrapper = _find_wrapper(name)
        _check_arguments(f"--env.wrappers does not fit {name}", wrapper, None, **kwargs)
        wrappers.append(functools.partial(wrapper, **kwargs))
    return wrappers


def _find_wrapper(name: str) -> Any:
    if usercode.is_reference(name):
        return usercode.find(name)
    name = name.removeprefix("gymnasium.wrappers.")
    if name not in gym.wrappers.__all__:
        advice = "Name one of gymnasium.wrappers, or your own as my_file.py:MyWrapper."
        raise unknown("wrapper", name, gym.wrappers.__all__, advice)
    return getattr(gym.wrappers, name)
