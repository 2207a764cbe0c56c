import json
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer

from playfield.settings import Count, Fraction, Settings, Whole


def _from_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _as_json(kwargs: dict[str, Any]) -> str:
    """TOML has no null, so a run records its kwargs as they are typed."""
    return json.dumps(kwargs)


Kwargs = Annotated[dict[str, JsonValue], BeforeValidator(_from_json), PlainSerializer(_as_json)]


class EnvSettings(Settings):
    """The environments."""

    group = "env"

    num_envs: Annotated[Count, Field(le=4096)] = 8
    """Copies of the env that are stepped together."""
    kwargs: Kwargs = Field(default={})
    """Arguments for the env's constructor, as JSON."""
    max_episode_steps: Annotated[Count, Field(le=500_000_000)] | None = None
    """Cut episodes at this length, in place of a registered env's own limit."""
    frame_stack: Annotated[Count, Field(le=64)] = 1
    """How many of the latest observations the network sees."""
    clip_rewards: bool = False
    """Learn from rewards clipped to [-1, 1]. Scores are never clipped."""
    sticky_actions: Fraction | None = None
    """Atari: the chance that a frame repeats the previous action."""
    noop_max: Annotated[Whole, Field(le=10_000)] | None = None
    """Atari: a game starts with up to this many idle frames."""
    fire_reset: bool | None = None
    """Atari: press FIRE at the start of a game."""
    life_loss: bool | None = None
    """Atari: do not bootstrap across a lost life. The game and its score go on."""
