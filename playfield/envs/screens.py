"""One env, with a picture of each step."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import numpy as np

from playfield.envs.atari import FRAMES_PER_STEP, AtariEnvs
from playfield.envs.base import VectorEnv
from playfield.envs.gymnasium_envs import GymnasiumEnvs
from playfield.envs.jax_envs.batch import JaxEnvs
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvSource
from playfield.errors import UsageError
from playfield.timestep import TimeStep
from playfield.usercode import users_code

USUAL_FPS = 30


class Screen(NamedTuple):
    envs: VectorEnv
    render: Callable[[], Any]
    fps: float = USUAL_FPS
    action_names: tuple[str, ...] = ()

    def picture(self, timestep: TimeStep) -> np.ndarray:
        """[height, width, 3] bytes: what the env draws or, failing that, the image it shows."""
        drawn: Any = None
        with users_code("the env's render"), contextlib.suppress(NotImplementedError):
            try:
                drawn = self.render()
            except gym.error.DependencyNotInstalled as error:
                raise UsageError(f"the env cannot render: {error}") from None
        images = self.envs.spaces.spec.images
        if drawn is None and images and images[0].shape[-1] in (1, 3):
            seen = timestep.obs["image_0"][0] / images[0].span
            drawn = (seen - min(seen.min(), 0)).clip(0, 1)
        picture = np.atleast_3d(drawn) if hasattr(drawn, "shape") else np.zeros(0)
        if picture.ndim != 3 or picture.shape[-1] not in (1, 3, 4) or not picture.size:
            raise UsageError(
                f"the env cannot render: its render method gave {drawn!r:.80}. Let it take "
                'render_mode="rgb_array", and return bytes of the shape (height, width, 3).'
            )
        if picture.dtype.kind in "fb" and picture.max() <= 1:
            picture = (picture * 255.0).round()
        colours = picture[..., :3].clip(0, 255).astype(np.uint8)
        return np.broadcast_to(colours, (*picture.shape[:2], 3))


class _AtariInColour(AtariEnvs):
    """ALE's vectoriser cannot render, so a second one plays along and keeps the whole screen."""

    def __init__(self, env_id: str, settings: EnvSettings) -> None:
        super().__init__(env_id, settings)
        game = gym.make(env_id).unwrapped
        self.action_names = tuple(game.get_action_meanings())  # type: ignore[attr-defined]
        height, width, _ = game.observation_space.shape or ()
        self._twin = self.emulator(grayscale=False, img_height=height, img_width=width)

    def reset(self, seeds: np.ndarray) -> TimeStep:
        self.frames: Any = self._twin.reset(seed=seeds)[0]
        return super().reset(seeds)

    def step(self, actions: np.ndarray, orders: np.ndarray | None = None) -> TimeStep:
        timestep = super().step(actions)
        self.frames = self._twin.step(actions)[0]
        return timestep


@contextlib.contextmanager
def open_screen(source: EnvSource, settings: EnvSettings) -> Iterator[Screen]:
    settings = settings.model_copy(update={"num_envs": 1, "workers": 0, "life_loss": None})
    with contextlib.ExitStack() as stack:
        for driver in {"SDL_VIDEODRIVER", "SDL_AUDIODRIVER"} - os.environ.keys():
            os.environ[driver] = "dummy"  # pygame would look for devices
            stack.callback(os.environ.pop, driver)
        yield _screen_of(stack.enter_context(contextlib.closing(_open(source, settings))))


def _open(source: EnvSource, settings: EnvSettings) -> VectorEnv:
    if source.is_atari:
        return _AtariInColour(source.id, settings)
    kwargs = settings.kwargs | {"render_mode": "rgb_array"}
    with contextlib.suppress(UsageError):  # it may draw without being asked to
        return source.open(settings.model_copy(update={"kwargs": kwargs}))
    return source.open(settings)


def _screen_of(envs: VectorEnv) -> Screen:
    match envs:
        case _AtariInColour():
            return Screen(envs, lambda: envs.frames[0, 0], 60 / FRAMES_PER_STEP, envs.action_names)
        case JaxEnvs():
            return Screen(envs, lambda: envs.env.render(jax.tree.map(_first, envs.state.own)))
        case GymnasiumEnvs(envs=[env]):
            fps = getattr(env, "metadata", {}).get("render_fps") or USUAL_FPS
            return Screen(envs, getattr(env, "render", lambda: None), fps)
    raise UsageError("a vector env cannot be filmed. Pass one env, a class or a factory.")


def _first(batch: Any) -> Any:
    return jax.device_get(batch[0])
