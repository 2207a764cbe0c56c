"""Atari games, through ale-py's C++ vectoriser."""

import csv
import functools
import re
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from ale_py.vector_env import AtariVectorEnv

from playfield.envs.settings import EnvSettings
from playfield.envs.spaces import Spaces
from playfield.errors import RunError, UsageError, unknown
from playfield.timestep import TimeStep

FRAMES_PER_STEP = 4
LONGEST_GAME = 108_000 // FRAMES_PER_STEP
# Machado et al. (2018), and the older protocol of Mnih et al. (2015) as RL Zoo runs it.
STICKY = {"sticky_actions": 0.25, "noop_max": 0, "fire_reset": False, "life_loss": False}
CLASSIC = {"sticky_actions": 0.0, "noop_max": 30, "fire_reset": True, "life_loss": True}
_BOTH = {
    "frame_stack": 4,
    "clip_rewards": True,
    "scale_rewards": False,
    "max_episode_steps": LONGEST_GAME,
}
_ID = re.compile(r"ALE/(?P<sticky>.+)-v5|(?P<classic>.+)NoFrameskip-v4", re.IGNORECASE)


@functools.cache
def games() -> dict[str, str]:
    """Each game's ROM, by its name: {"MsPacman": "ms_pacman"}."""
    return {
        spec.name: spec.kwargs["game"] for spec in gym.registry.values() if spec.namespace == "ALE"
    }


def _find_game(name: str) -> str | None:
    letters = re.sub(r"[\W_]", "", name).lower()
    return next((game for game in games() if game.lower() == letters), None)


def full_id(name: str) -> str | None:
    """`pong` is `ALE/Pong-v5`. None if the name is not an Atari one."""
    if match := _ID.fullmatch(name):
        typed = match["sticky"] or match["classic"]
        game = _find_game(typed)
        if game is None:
            raise unknown("game", typed, games(), "`playfield list` shows them all.")
        return f"ALE/{game}-v5" if match["sticky"] else f"{game}NoFrameskip-v4"
    if game := _find_game(name):
        return f"ALE/{game}-v5"
    # Ids such as Pong-v4 skip a random number of frames, which neither protocol does.
    older = re.fullmatch(r"(?:ALE/)?(\w+?)(?:NoFrameskip|Deterministic)?(?:-v\d)?", name)
    if older and (game := _find_game(older[1])):
        raise UsageError(
            f"{name} is not an Atari protocol that Playfield runs. Use ALE/{game}-v5 (sticky "
            f"actions) or {game}NoFrameskip-v4 (as in the older papers)."
        )
    return None


def is_atari(env_id: str) -> bool:
    return ":" not in env_id and _ID.fullmatch(env_id) is not None


def protocol(env_id: str) -> dict[str, Any]:
    """The env settings that an Atari id stands for."""
    return _BOTH | (STICKY if env_id.startswith("ALE/") else CLASSIC)


def describe(sticky_actions: Any, noop_max: Any, fire_reset: Any) -> list[str]:
    parts = [f"sticky actions {sticky_actions}" if sticky_actions else "not sticky"]
    parts += [f"up to {noop_max} no-ops"] if noop_max else []
    return parts + ["FIRE at the start"] * bool(fire_reset)


def game_of(env_id: str) -> str:
    return env_id.removeprefix("ALE/").removesuffix("-v5").removesuffix("NoFrameskip-v4")


@functools.cache
def baselines() -> dict[str, tuple[float, float]]:
    """The random and human scores on 57 games, as tabulated in DeepMind's dqn_zoo (Apache-2.0)."""
    names = {rom: game for game, rom in games().items()}
    table = Path(__file__).with_name("atari_baselines.csv").read_text().splitlines()
    return {names[rom]: (float(low), float(high)) for rom, low, high in csv.reader(table[1:])}


def human_normalised(env_id: str, score: Any) -> Any:
    """0 for random play and 1 for a human's. None for an env that has no such scores."""
    if not is_atari(env_id) or game_of(env_id) not in baselines():
        return None
    random, human = baselines()[game_of(env_id)]
    return (score - random) / (human - random)


class AtariEnvs:
    """Gives one 84x84 grey frame a step; the actor stacks frames on the device."""

    reseed_period: int | None = 8_000  # a re-seed loads the ROM again, which takes about 0.1 s

    def __init__(self, env_id: str, settings: EnvSettings) -> None:
        settings.refuse(
            ["kwargs", "wrappers", "workers", "resize", "greyscale", "image_layout"],
            "is not for Atari games, which run on threads and give 84x84 grey frames. They take "
            "--env.sticky-actions, --env.noop-max, --env.fire-reset and --env.life-loss",
        )
        self.time_limit = settings.max_episode_steps
        assert self.time_limit is not None  # the protocol is among the settings by now
        self.num_envs = settings.num_envs
        self._life_loss = bool(settings.life_loss)
        # ALE's own life options restart the whole game, and its clipping hides the score.
        self.emulator = functools.partial(
            AtariVectorEnv,
            games()[game_of(env_id)],
            self.num_envs,
            frameskip=FRAMES_PER_STEP,
            stack_num=1,
            repeat_action_probability=settings.sticky_actions or 0.0,
            noop_max=settings.noop_max or 0,
            use_fire_reset=bool(settings.fire_reset),
            max_num_frames_per_episode=self.time_limit * FRAMES_PER_STEP,
            reward_clipping=False,
        )
        self._ale = self.emulator()
        screen = gym.spaces.Box(0, 255, (84, 84), np.uint8)
        self.spaces = Spaces(screen, self._ale.single_action_space, settings)
        self.final_infos: list[dict[str, float]] = []

    def reset(self, seeds: np.ndarray) -> TimeStep:
        frames: np.ndarray
        frames, info = self._ale.reset(seed=seeds)
        self._lives = info["lives"]
        self._ended = np.zeros(self.num_envs, bool)
        reward, discount = np.zeros(self.num_envs), np.ones(self.num_envs, np.float32)
        return TimeStep(_as_obs(frames), reward, discount, ~self._ended, self._ended)

    def step(self, actions: np.ndarray, orders: np.ndarray | None = None) -> TimeStep:
        # ALE hangs on an action that is out of range, and ignores Ctrl-C.
        if actions.min() < 0 or actions.max() >= self.spaces.spec.choices[0]:
            raise RunError(f"the actions {actions} are not all in {self.spaces.actions.space}.")
        frames, reward, terminated, truncated, info = self._ale.step(actions)
        first = self._ended
        if orders is not None and (seeded := orders >= 0).any():
            frames, info = self._ale.reset(seed=orders[seeded], options={"reset_mask": seeded})
            first, terminated, truncated = first | seeded, terminated & ~seeded, truncated & ~seeded
        self._ended = terminated | truncated
        lost_life = (info["lives"] < self._lives) & ~first & self._life_loss
        self._lives = info["lives"]
        self.final_infos = [{}] * np.count_nonzero(self._ended)
        return TimeStep(
            _as_obs(frames),
            reward=np.where(first, 0.0, reward),
            discount=(~(terminated | lost_life)).astype(np.float32),
            first=first,
            last=self._ended,
        )

    def close(self) -> None:
        self._ale.close()


def _as_obs(frames: np.ndarray) -> dict[str, np.ndarray]:
    # An axis added with None has no stride, and JAX then copies to a GPU byte by byte.
    return {"image_0": frames.reshape(-1, 84, 84, 1)}
