import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from playfield import usercode
from playfield.settings import AS_JSON, Count, Fraction, Kwargs, Positive, Settings, Whole


def _as_wrappers(value: Any) -> Any:
    """Names, classes or {name: kwargs}, in a list or as text -> [{name: kwargs}, ...]."""
    if isinstance(value, str):
        is_json = value.lstrip().startswith(("[", "{"))
        value = json.loads(value) if is_json else [name.strip() for name in value.split(",")]
    entries = value if isinstance(value, list | tuple) else [value]
    tables = [entry if isinstance(entry, Mapping) else {entry: {}} for entry in entries]
    return [{usercode.reference_to(name): table[name]} for table in tables for name in table]


Wrappers = Annotated[list[dict[str, dict[str, JsonValue]]], BeforeValidator(_as_wrappers), AS_JSON]


class EnvSettings(Settings):
    """The environments."""

    group = "env"

    num_envs: Annotated[Count, Field(le=4096)] = 8
    """Copies of the env that are stepped together."""
    workers: Annotated[Whole, Field(le=1024)] | None = None
    """Processes that step the envs; 0 is none. By default, one for each core if that is faster."""
    timeout: Annotated[Positive, Field(le=1e6)] = 300
    """Seconds after which a silent worker counts as hung."""
    resume: Literal["replay", "restart"] = "replay"
    """On resuming: play recent actions again for as long as the env repeats, or only reset it."""
    kwargs: Kwargs = Field(default={})
    """Arguments for the env's constructor, as JSON."""
    wrappers: Wrappers = Field(default=[])
    """Gymnasium's wrappers or your own, innermost first: A,B or JSON such as [{"A": {"n": 2}}]."""
    max_episode_steps: Annotated[Count, Field(le=500_000_000)] | None = None
    """Cut episodes at this length, in place of a registered env's own limit."""
    frame_stack: Annotated[Count, Field(le=64)] = 1
    """How many of the latest observations the network sees."""
    resize: Annotated[Count, Field(le=4096)] | None = None
    """Resize images to a square of this side."""
    greyscale: bool = False
    """Turn colour images grey."""
    image_layout: Literal["auto", "channels-first", "channels-last", "flat"] = "auto"
    """Where images have their channels; flat says that no array is an image."""
    action_masks: bool = True
    """Use the env's action mask, if it has one."""
    scale_rewards: bool = True
    """Learn from rewards divided by the running size of returns. Scores are never scaled."""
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
