"""`playfield train` and `playfield.train`."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from playfield.actors.evaluation import evaluation_envs
from playfield.agents import agent_class
from playfield.agents.base import Agent
from playfield.commands.display import Display
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike, EnvSource
from playfield.errors import UsageError
from playfield.networks.settings import NetworkSettings
from playfield.replay.settings import ReplaySettings
from playfield.rundir import trust
from playfield.rundir.folder import RunFolder
from playfield.settings import Settings
from playfield.training import signals
from playfield.training.loop import Loop, Result
from playfield.training.settings import Layer, as_layer, read_layer, resolve
from playfield.training.trainer import Trainer


def train(
    agent: str | Agent | type[Agent],
    env: EnvLike,
    *,
    steps: float | None = None,
    seed: int | None = None,
    run_dir: str | Path | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    stop_at_score: float | None = None,
    eval_every: float | None = None,
    eval_episodes: int | None = None,
    log_every: float | None = None,
    agent_settings: Mapping[str, Any] | None = None,
    env_settings: EnvSettings | Mapping[str, Any] | None = None,
    network: NetworkSettings | Mapping[str, Any] | None = None,
    replay: ReplaySettings | Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Result:
    """Trains an agent, and saves the run in a folder.

    `agent` is a name, or settings such as `PPO(gamma=0.9)`. `env` is a name, a class or a factory.
    The rest are the options of `playfield train`. Whatever is not given, here or in a settings
    object, comes from the `config` file and then from the preset.
    """
    run = {
        "steps": steps,
        "seed": seed,
        "preset": preset,
        "stop_at_score": stop_at_score,
        "eval_every": eval_every,
        "eval_episodes": eval_episodes,
        "log_every": log_every,
    }
    if not isinstance(agent, Agent):
        agent = agent() if isinstance(agent, type) else agent_class(str(agent))()
    tables = {
        "agent": _given("agent", agent) | _given("agent_settings", agent_settings),
        "env": _given("env_settings", env_settings),
        "network": _given("network", network),
        "replay": _given("replay", replay),
    }
    chosen = as_layer({key: value for key, value in run.items() if value is not None} | tables)
    return train_with(type(agent), env, chosen, config, run_dir, quiet, time.monotonic())


def train_with(
    agent: type[Agent],
    env: EnvLike,
    chosen: Layer,
    config_file: str | Path | None,
    run_dir: str | Path | None,
    quiet: bool,
    started: float,
) -> Result:
    source = EnvSource.of(env)
    from_file = read_layer(Path(config_file).expanduser(), agent.name) if config_file else {}
    config = resolve(agent, source, from_file | chosen)
    label = source.id.rpartition(":")[2].removeprefix("ALE/").removesuffix(" from Python>")
    folder = RunFolder.choose(run_dir, f"{agent.name}-{label}")

    with ExitStack() as stack:
        envs = stack.enter_context(closing(source.open(config.env)))
        trainer = Trainer(config, envs)
        config = trainer.config
        judges = None
        if config.run.eval_every:
            judges = evaluation_envs(source, config.env, config.run.eval_episodes)
            stack.callback(judges.close)

        # Nothing is written until all of the above has passed its checks.
        interrupted = stack.enter_context(signals.deferred())
        folder.create(config.as_toml())
        if source.names_code:
            trust.remember(source.id, config.env.kwargs)
        display = Display(trainer, source, folder, quiet)
        display.opening()
        with display.progress() as show:
            result = Loop(trainer, folder, judges, started, interrupted).run(show)
        display.closing(result)
    return result


def _given(argument: str, settings: Settings | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(settings, Settings):
        return settings.model_dump(exclude_unset=True)
    if settings is None or isinstance(settings, Mapping):
        return dict(settings or {})
    raise UsageError(f"{argument} must be a dictionary or a settings object, not {settings!r}.")
