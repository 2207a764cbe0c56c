"""`playfield train` and `playfield.train`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict, Unpack

from playfield import usercode
from playfield.agents import agent_class, agent_name
from playfield.agents.base import Agent
from playfield.commands.launch import Launch
from playfield.commands.seeds import carry_out
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike, EnvSource
from playfield.errors import unknown
from playfield.networks.settings import NetworkSettings
from playfield.replay.settings import ReplaySettings
from playfield.rundir.folder import RunFolder
from playfield.settings import given
from playfield.training.host_settings import HostSettings
from playfield.training.hosts import connect, from_all
from playfield.training.loop import Callback, Result
from playfield.training.settings import GROUPS, Layer, as_layer, read_layer, resolve


class Options(TypedDict, total=False):
    """The options of `playfield train`. None is the same as leaving one out."""

    steps: float | None
    seed: int | None
    seeds: int | None
    preset: str | None
    config: str | Path | None
    stop_at_score: float | None
    eval_every: float | None
    eval_episodes: int | None
    clip_steps: int | None
    patience: int | None
    checkpoint_every: float | None
    init_from: str | Path | None
    freeze_torso: bool | None
    devices: int | None
    threaded: bool | None
    log_every: float | None
    agent_settings: Mapping[str, Any] | None
    env_settings: EnvSettings | Mapping[str, Any] | None
    network: NetworkSettings | Mapping[str, Any] | None
    replay: ReplaySettings | Mapping[str, Any] | None


type AgentLike = str | Agent | type[Agent]


def train(
    agent: AgentLike,
    env: EnvLike,
    *,
    run_dir: str | Path | None = None,
    hosts: HostSettings | Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
    started: float | None = None,
    **options: Unpack[Options],
) -> Result:
    """Trains an agent, and saves the run in a folder. The same call on that folder continues it.

    `agent` is a name, or settings such as `PPO(gamma=0.9)`. `env` is a name, a class, a factory,
    an env or a vector env. `options` are those of `playfield train`, such as steps=, seed= and
    preset=, and the groups agent_settings=, env_settings=, network= and replay=. Whatever is not
    given comes from the `config` file and then from the preset. `callback` gets each point of the
    curves, and stops the run by returning True. Seconds count from `started`, a `time.monotonic`.
    """
    started = started or time.monotonic()
    kind, chosen = chosen_by(agent, options)
    source = EnvSource.of(env)
    connect(HostSettings(**given("hosts", hosts)))  # before a preset asks JAX for its devices
    config = resolve(kind, source, chosen)
    folder = RunFolder.choose(run_dir, label_of(kind, source))
    if run_dir is None:  # its name holds the time
        folder = RunFolder(Path(from_all(str(folder.path))[0]))
    return carry_out(Launch(folder, source, config, quiet, started, callback))


def chosen_by(agent: AgentLike, options: Options) -> tuple[type[Agent], Layer]:
    """The agent's class, and all that the user has set: in the file, and over that directly."""
    kind = agent if isinstance(agent, type) else type(agent)
    kind = kind if issubclass(kind, Agent) else agent_class(str(agent))
    rest: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    for key in rest.keys() - Options.__optional_keys__:
        raise unknown("argument", key, Options.__annotations__)
    tables = {group: given(key, rest.pop(key, None)) for group, key in GROUPS.items()}
    if isinstance(agent, Agent):
        tables["agent"] = given("agent", agent) | tables["agent"]
    if "init_from" in rest:
        rest["init_from"] = str(rest["init_from"])
    file = rest.pop("config", None)
    from_file = read_layer(Path(file).expanduser(), agent_name(kind)) if file else {}
    return kind, from_file | as_layer(rest | tables)


def label_of(agent: type[Agent], source: EnvSource) -> str:
    names = map(usercode.short_name, (agent_name(agent), source.id))
    return "-".join(name.removeprefix("ALE/") for name in names)
