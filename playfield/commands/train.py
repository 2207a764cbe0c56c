"""`playfield train` and `playfield.train`."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from playfield import usercode
from playfield.actors.evaluation import evaluation_envs
from playfield.agents import agent_class, agent_name
from playfield.agents.base import Agent
from playfield.commands.display import Display
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike, EnvSource
from playfield.networks.settings import NetworkSettings
from playfield.replay.settings import ReplaySettings
from playfield.rundir import trust
from playfield.rundir.folder import RunFolder
from playfield.settings import given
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

    `agent` is a name, or settings such as `PPO(gamma=0.9)`. `env` is a name, a class, a factory,
    an env or a vector env. The rest are the options of `playfield train`. Whatever is not given,
    here or in a settings object, comes from the `config` file and then from the preset.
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
    own_settings = given("agent", agent) if isinstance(agent, Agent) else {}
    kind = agent if isinstance(agent, type) else type(agent)
    tables = {
        "agent": own_settings | given("agent_settings", agent_settings),
        "env": given("env_settings", env_settings),
        "network": given("network", network),
        "replay": given("replay", replay),
    }
    chosen = as_layer({key: value for key, value in run.items() if value is not None} | tables)
    if not issubclass(kind, Agent):
        kind = agent_class(str(agent))
    return train_with(kind, env, chosen, config, run_dir, quiet, time.monotonic())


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
    name = agent_name(agent)
    from_file = read_layer(Path(config_file).expanduser(), name) if config_file else {}
    config = resolve(agent, source, from_file | chosen)
    label = f"{usercode.short_name(name)}-{usercode.short_name(source.id).removeprefix('ALE/')}"
    folder = RunFolder.choose(run_dir, label)
    if source.built is not None:
        config.run.refuse(["eval_every"], "needs envs of its own. Pass a class or a factory")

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
        for code in config.code:
            trust.remember(code)
        display = Display(trainer, source, folder, quiet)
        display.opening()
        with display.progress() as show:
            result = Loop(trainer, folder, judges, started, interrupted).run(show)
        display.closing(result)
    return result
