"""`playfield train` and `playfield.train`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playfield import usercode
from playfield.agents import agent_class, agent_name
from playfield.agents.base import Agent
from playfield.commands.launch import Launch
from playfield.commands.seeds import run_seeds
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike, EnvSource
from playfield.networks.settings import NetworkSettings
from playfield.replay.settings import ReplaySettings
from playfield.rundir.folder import RunFolder
from playfield.settings import given
from playfield.training.host_settings import HostSettings
from playfield.training.hosts import connect, from_all
from playfield.training.loop import Result
from playfield.training.settings import Layer, as_layer, read_layer, resolve


def train(
    agent: str | Agent | type[Agent],
    env: EnvLike,
    *,
    steps: float | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    run_dir: str | Path | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    stop_at_score: float | None = None,
    eval_every: float | None = None,
    eval_episodes: int | None = None,
    patience: int | None = None,
    checkpoint_every: float | None = None,
    init_from: str | Path | None = None,
    freeze_torso: bool | None = None,
    devices: int | None = None,
    threaded: bool | None = None,
    log_every: float | None = None,
    agent_settings: Mapping[str, Any] | None = None,
    env_settings: EnvSettings | Mapping[str, Any] | None = None,
    network: NetworkSettings | Mapping[str, Any] | None = None,
    replay: ReplaySettings | Mapping[str, Any] | None = None,
    hosts: HostSettings | Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Result:
    """Trains an agent, and saves the run in a folder. The same call on that folder continues it.

    `agent` is a name, or settings such as `PPO(gamma=0.9)`. `env` is a name, a class, a factory,
    an env or a vector env. The rest are the options of `playfield train`. Whatever is not given,
    here or in a settings object, comes from the `config` file and then from the preset.
    """
    run = {
        "steps": steps,
        "seed": seed,
        "seeds": seeds,
        "devices": devices,
        "preset": preset,
        "stop_at_score": stop_at_score,
        "eval_every": eval_every,
        "eval_episodes": eval_episodes,
        "patience": patience,
        "checkpoint_every": checkpoint_every,
        "init_from": init_from and str(init_from),
        "freeze_torso": freeze_torso,
        "threaded": threaded,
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
    return train_with(
        kind, env, chosen, config, run_dir, given("hosts", hosts), quiet, time.monotonic()
    )


def train_with(
    agent: type[Agent],
    env: EnvLike,
    chosen: Layer,
    config_file: str | Path | None,
    run_dir: str | Path | None,
    hosts: dict[str, Any],
    quiet: bool,
    started: float,
) -> Result:
    source = EnvSource.of(env)
    name = agent_name(agent)
    from_file = read_layer(Path(config_file).expanduser(), name) if config_file else {}
    config = resolve(agent, source, from_file | chosen)
    label = f"{usercode.short_name(name)}-{usercode.short_name(source.id).removeprefix('ALE/')}"
    connect(HostSettings(**hosts))
    folder = RunFolder.choose(run_dir, label)
    if run_dir is None:  # its name holds the time
        folder = RunFolder(Path(from_all(str(folder.path))[0]))
    launch = Launch(folder, source, config, quiet, started)
    return run_seeds(launch) if config.run.seeds else launch.run()
