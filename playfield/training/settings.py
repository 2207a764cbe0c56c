"""A run's settings: options beat the file, which beats the preset."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from playfield import usercode
from playfield.agents import AGENTS, agent_name
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvSource
from playfield.errors import UsageError, unknown
from playfield.networks.settings import NetworkSettings
from playfield.replay.settings import ReplaySettings
from playfield.rundir.folder import read_toml
from playfield.rundir.trust import Code
from playfield.settings import ALLOW_EXPONENT, Count, Settings, Whole

if TYPE_CHECKING:
    from playfield.agents.base import Agent

PRESETS = Path(__file__).with_name("presets")
type Layer = dict[tuple[str, str], Any]  # values by group and key; the run's own group is ""
# The keyword by which Python passes each group.
GROUPS = {
    "agent": "agent_settings",
    "env": "env_settings",
    "network": "network",
    "replay": "replay",
}
# These change how a run is carried out, and none of its results.
FREE = {
    ("", "checkpoint_every"),
    ("", "clip_steps"),
    ("", "threaded"),
    ("env", "workers"),
    ("env", "timeout"),
    ("env", "resume"),
    ("replay", "storage"),
}


class RunSettings(Settings):
    """The run."""

    steps: Annotated[int, Field(ge=1, le=10**15), ALLOW_EXPONENT] = 100_000
    """The budget: actions taken, summed over all envs."""
    seed: Whole = 0
    """Seeds the envs, the network and all sampling."""
    seeds: Annotated[Count, Field(le=1024)] | None = None
    """Make this many runs from --seed on, in RUN/seed_N."""
    preset: str | None = None
    """Named settings to start from. By default, published on Atari and fast elsewhere."""
    stop_at_score: float | None = None
    """Stop once the last 20 training episodes average this."""
    eval_every: Whole = 0
    """Steps between evaluations, which keep the best policy; 0 is never."""
    eval_episodes: Count = 10
    """Episodes in each of those evaluations."""
    clip_steps: Annotated[Whole, Field(le=2_000)] = 0
    """With each evaluation, show this many steps of play in TensorBoard."""
    patience: Count | None = None
    """Stop after this many evaluations in a row that do not beat the best."""
    checkpoint_every: Annotated[int, Field(ge=1), ALLOW_EXPONENT] | None = None
    """Steps between checkpoints. By default, one is saved every two minutes."""
    init_from: str | None = None
    """A run whose weights to start from, as far as they fit."""
    freeze_torso: bool = False
    """Keep the torso from --init-from as it is."""
    devices: Count | None = Field(default=None, exclude=True)
    """How many of this machine's devices share the work. By default, all."""
    threaded: bool = True
    """With --agent.lag 1, learn and collect at the same time. The result is the same."""
    log_every: Count = 1_000
    """Steps between points in TensorBoard."""


@dataclass(frozen=True)
class Config:
    env_id: str
    run: RunSettings
    agent: Agent
    env: EnvSettings
    network: NetworkSettings
    replay: ReplaySettings
    typed: frozenset[tuple[str, str]]  # what the user set, as against the preset

    @property
    def own_classes(self) -> list[str]:
        """The user's own agent and torso, if any."""
        names = agent_name(type(self.agent)), str(self.network.torso)
        return [name for name in names if usercode.is_reference(name)]

    def with_run(self, **changes: Any) -> Config:
        return dataclasses.replace(self, run=self.run.model_copy(update=changes))

    def as_toml(self) -> dict[str, Any]:
        tables = {
            group: getattr(self, group).model_dump(exclude_none=True)
            for group in groups(type(self.agent))
            if group
        }
        tables["agent"] = {"name": agent_name(type(self.agent))} | tables["agent"]
        tables["env"] = {"id": self.env_id} | tables["env"]
        return self.run.model_dump(exclude_none=True) | tables


def env_code(env_id: str, settings: EnvSettings) -> Code | None:
    """None where opening the env runs only Gymnasium's own code, as it comes."""
    is_plain = not usercode.is_reference(env_id) and not settings.wrappers
    wrappers = [name for entry in settings.wrappers for name in entry]
    return None if is_plain else Code([env_id, *wrappers], [settings.kwargs, settings.wrappers])


def groups(agent: type[Agent] | None) -> dict[str, type[Settings]]:
    """The groups of settings that an agent has, by the prefix of their options."""
    schemas: list[type[Settings]] = [RunSettings, EnvSettings, NetworkSettings]
    if agent is not None:
        schemas.insert(1, agent)
    if agent is None or agent.uses_replay:
        schemas.append(ReplaySettings)
    return {schema.group: schema for schema in schemas}


def defaults(agent: type[Agent] | None) -> Layer:
    """A setting that is newer than a run was at its default there."""
    return {
        (group, key): field.default
        for group, schema in groups(agent).items()
        for key, field in schema.model_fields.items()
    }


def as_layer(tables: Mapping[str, Any]) -> Layer:
    """Flattens TOML's tables. Keys may be spelled with hyphens, as options are."""
    layer: Layer = {}
    for name, value in tables.items():
        group, entries = (name, value) if isinstance(value, Mapping) else ("", {name: value})
        for key, entry in entries.items():
            place = (group, key.replace("-", "_"))
            if place in layer:
                raise UsageError(f"{dotted(*place)} is set twice, in two spellings.")
            layer[place] = entry
    return layer


def as_tables(layer: Layer) -> dict[str, Any]:
    """The inverse of `as_layer`."""
    tables: dict[str, Any] = {}
    for (group, key), value in layer.items():
        (tables.setdefault(group, {}) if group else tables)[key] = value
    return tables


def read_layer(path: Path, agent: str) -> Layer:
    """A settings file. One that a run recorded may be used with another env."""
    layer = as_layer(read_toml(path))
    recorded_agent = layer.pop(("agent", "name"), agent)
    if usercode.short_name(str(recorded_agent)) != usercode.short_name(agent):
        raise UsageError(f"{path} holds settings for {recorded_agent}, not for {agent}.")
    return without_env_id(layer)


def without_env_id(layer: Layer) -> Layer:
    """What the id stood for goes with it, and is left to whichever id is given next."""
    env_id = str(layer.get(("env", "id"), ""))
    implied = as_layer({"env": EnvSource(env_id).protocol | {"id": env_id}})
    return {place: value for place, value in layer.items() if (place, value) not in implied.items()}


def presets(agent: str, kind: str) -> dict[str, Layer]:
    """An agent's presets for one kind of env. The first is the default."""
    if agent not in AGENTS:
        return {"fast": {}}
    tables = read_toml(PRESETS / f"{agent}.toml")
    always = as_layer(tables.get("always", {}))
    found: dict[str, Layer] = {}
    for name, table in (
        tables["atari"] if kind == "atari" else tables["other"] | tables.get(kind, {})
    ).items():
        # `like` names a preset that this one changes, as "published" or "dqn.published".
        owner, _, base = table.pop("like", "").rpartition(".")
        start = (presets(owner, kind) if owner else found)[base] if base else {}
        found[name] = start | always | as_layer(table)
    return found


def resolve(agent: type[Agent], source: EnvSource, chosen: Layer) -> Config:
    """Lays what the user chose over what the env stands for, and that over the preset."""
    name, schemas = agent_name(agent), groups(agent)
    if missing := sorted(agent.__abstractmethods__):
        raise UsageError(f"the agent {name} must define the methods {', '.join(missing)}.")
    known = [dotted(group, key) for group in schemas for key in schemas[group].model_fields]
    for group, key in chosen:
        if group == "replay" and group not in schemas:
            raise UsageError(f"{name} has no replay, so it cannot take replay.{key}.")
        if dotted(group, key) not in known:
            advice = f"`playfield train {name} --help` lists the settings."
            raise unknown("setting", dotted(group, key), known, advice)

    built_in = _nearest_built_in(agent)
    available = presets(built_in, source.kind)
    if not available:
        raise UsageError(f"{name} needs continuous actions, and Atari's are discrete. Use ppo.")
    preset = str(chosen.get(("", "preset"), next(iter(available))))
    if preset not in available:
        advice = f"For {name} on {source.id}, choose from: {', '.join(available)}."
        if any(preset in presets(built_in, kind) for kind in ("atari", "other")):
            raise UsageError(f"the preset {preset} is for another kind of env. {advice}")
        raise unknown("preset", preset, available, advice)

    usual = available[preset] | _for_the_device(built_in, source, preset)
    layer = usual | as_layer({"preset": preset, "env": source.protocol}) | chosen
    parsed: dict[str, Any] = {"replay": ReplaySettings()}
    for group, schema in schemas.items():
        values = {key: value for (owner, key), value in layer.items() if owner == group}
        settings = schema(**values)
        parsed[group or "run"] = settings.without(settings.idle(), chosen)
    config = Config(source.id, typed=frozenset(chosen), **parsed)
    if not config.run.eval_every:
        config.run.refuse(["patience", "clip_steps"], "needs --eval-every")
    if not config.run.init_from:
        config.run.refuse(["freeze_torso"], "needs --init-from")
    if source.built is not None:
        config.run.refuse(["eval_every"], "needs envs of its own. Pass a class or a factory")
    return config


def _for_the_device(agent: str, source: EnvSource, preset: str) -> Layer:
    import jax

    if source.is_atari and preset == "fast" and jax.default_backend() != "cpu":
        return as_layer(read_toml(PRESETS / "accelerator.toml").get(agent, {}))
    return {}


def _nearest_built_in(agent: type[Agent]) -> str:
    """A user's subclass of an agent starts from that agent's presets."""
    return next((name for name in map(agent_name, agent.__mro__) if name in AGENTS), "")


def dotted(group: str, key: str) -> str:
    return f"{group}.{key}" if group else key
