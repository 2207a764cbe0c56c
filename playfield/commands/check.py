"""`playfield check` and `playfield.check`."""

import contextlib
import dataclasses
import re
import statistics
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import jax
import numpy as np
from gymnasium.utils.env_checker import check_env

from playfield.actors.evaluation import EPISODE_CAP
from playfield.actors.seeds import Stream
from playfield.actors.tally import Episode, Tally, stack_rows
from playfield.agents import AGENTS, agent_class
from playfield.commands.describe import as_lines, describe
from playfield.envs.base import VectorEnv
from playfield.envs.gymnasium_envs import GymnasiumEnvs
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike, EnvSource
from playfield.errors import PlayfieldError, UsageError
from playfield.settings import given
from playfield.stats import counted
from playfield.timestep import TimeStep
from playfield.training.settings import as_layer, resolve
from playfield.training.trainer import Trainer
from playfield.usercode import users_traceback

EPISODES = 10
SECONDS = 10.0  # of random play, for envs too slow to finish those
REPEATED_STEPS = 200
LARGE_IMAGE = 160 * 160
# What Gymnasium's checker may say that is harmless here, or that is tested better below.
HARMLESS = re.compile(
    "infinity|symmetric and normalized|unwrapped version|Casting|share an object"
    "|determinis|although similar|random number generator|np_random"
    "|was expecting|should be an int|must be a float|to be a boolean",
    re.IGNORECASE,
)


@dataclass
class Report:
    facts: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # each stops training
    advice: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        findings = [f"problem: {text}" for text in self.problems]
        findings += [f"advice: {text}" for text in self.advice]
        return "\n\n".join([as_lines(self.facts), *(findings or ["No problem was found."])])


def check(env: EnvLike, *, env_settings: EnvSettings | Mapping[str, Any] | None = None) -> Report:
    """Plays random episodes on one copy of an env, and runs Gymnasium's checker on it."""
    source = EnvSource.of(env)
    chosen = as_layer({"env": given("env_settings", env_settings), "devices": 1})
    config = resolve(agent_class("ppo"), source, chosen)
    one = {"num_envs": source.protocol.get("num_envs", 1), "workers": 0}
    settings = config.env.model_copy(update=one)
    if not source.is_atari and source.built is None and not source.is_jax(settings):
        source.maker(settings)  # a mistyped name is the command's fault, and not the env's
    report = Report({"env": source.id})
    try:
        with contextlib.closing(source.open(settings)) as envs:
            trainer = Trainer(dataclasses.replace(config, env=settings), envs)
            _describe(report, trainer)
            _play(report, envs)
            _check_seeding(report, envs)
            if trainer.is_masked:
                report.facts["checker"] = "Gymnasium's was not run: it would take illegal actions"
            elif isinstance(envs, GymnasiumEnvs):
                _ask_gymnasium(report, envs.envs[0])
    except PlayfieldError as error:
        report.problems.append(f"{error}\n{users_traceback(error)}".strip())
    if report.ok and config.env.num_envs > settings.num_envs:
        try:
            source.open(settings.model_copy(update={"num_envs": 2})).close()
        except PlayfieldError as error:
            report.advice.append(f"two copies cannot be made, so add --env.num-envs 1: {error}")
    return report


def _describe(report: Report, trainer: Trainer) -> None:
    spaces = trainer.collector.envs.spaces
    report.facts["spaces"] = f"observes {spaces.observations.space}, acts in {spaces.actions.space}"
    report.facts |= describe(trainer)
    fitting = []
    for name in AGENTS:
        with contextlib.suppress(UsageError):
            agent_class(name)().check_actions(spaces.spec)
            fitting.append(name)
    report.facts["agents"] = ", ".join(fitting)
    if any(image.shape[0] * image.shape[1] > LARGE_IMAGE for image in spaces.spec.images):
        report.advice.append("an image is large, so training is slow. Add --env.resize 84.")


def _play(report: Report, envs: VectorEnv) -> None:
    rng, tally = np.random.default_rng(0), Tally.blank(envs.num_envs)
    episodes: list[Episode] = []
    timestep, seconds = envs.reset(Stream.ENVS.seeds(0, envs.num_envs)), 0.0
    while len(episodes) < EPISODES and seconds < SECONDS and tally.lengths.max() < EPISODE_CAP:
        actions, started = envs.spaces.actions.random(rng, timestep), time.perf_counter()
        timestep = envs.step(actions)
        seconds += time.perf_counter() - started
        tally, ended = tally.after(stack_rows([timestep]), envs.final_infos)
        episodes += ended
    report.facts["speed"] = f"{tally.steps / seconds:,.0f} steps/s in one process"
    if not episodes:
        report.advice.append(
            f"no episode ended in {tally.steps:,} steps. If none ever does, return truncated=True "
            "after some number of steps, or add --env.max-episode-steps 1000."
        )
        return
    scores = [episode.score for episode in episodes]
    report.facts["random"] = (
        f"return {statistics.fmean(scores):,.4g} (from {min(scores):,.4g} to {max(scores):,.4g}) "
        f"and length {statistics.fmean(episode.length for episode in episodes):,.0f}, over "
        f"{counted(len(episodes), 'episode')}"
    )
    report.facts["info"] = ", ".join(sorted({key for e in episodes for key in e.info}))
    if not any(scores):
        report.advice.append(
            "random play earned no reward, so there may be nothing to learn from. Pay a little "
            "for progress, or start some episodes near the goal."
        )


def _check_seeding(report: Report, envs: VectorEnv) -> None:
    def rows(count: int, deadline: float) -> list[TimeStep]:
        rng, seen = np.random.default_rng(1), [envs.reset(Stream.ENVS.seeds(1, envs.num_envs))]
        while len(seen) < count and time.monotonic() < deadline:
            seen.append(envs.step(envs.spaces.actions.random(rng, seen[-1])))
        return seen

    once = rows(REPEATED_STEPS, time.monotonic() + SECONDS / 5)
    repeats = jax.tree.all(jax.tree.map(np.array_equal, once, rows(len(once), np.inf)))
    report.facts["seeding"] = "repeats" if repeats else "does not repeat"
    if not repeats:
        report.advice.append(
            "one seed and the same actions gave different results, so runs will not repeat. Call "
            "`super().reset(seed=seed)` first in reset, set all state there, and draw every random "
            "number from `self.np_random`."
        )


def _ask_gymnasium(report: Report, env: gym.Env) -> None:
    """What its checker refuses, Playfield has just run, so all that it says is advice."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            check_env(env, skip_render_check=True, skip_close_check=True)
            said = []
        except Exception as error:
            said = [str(error) or repr(error)]
    said += [str(warning.message) for warning in caught if warning.category is UserWarning]
    for text in dict.fromkeys(re.sub(r"\x1b\[\d+m|WARN: ", "", text) for text in said):
        if "not within the observation space" in text:
            advice = (
                "an observation is not of the declared space. Return an array of its dtype, "
                "within its bounds, or widen the Box."
            )
            report.advice += [advice] * (advice not in report.advice)
        elif not HARMLESS.search(text):
            report.advice.append(f"Gymnasium's checker says: {text}")
