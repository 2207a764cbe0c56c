"""Which settings a search may change, and over what values."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from optuna import distributions

from playfield.errors import UsageError
from playfield.rundir.folder import read_toml
from playfield.training.settings import PRESETS, Config, Layer, as_layer, dotted

type Space = dict[str, distributions.BaseDistribution]  # by names such as agent.gamma
FORMS = "Give a list of choices, or a range such as { low = 1e-4, high = 1e-2, log = true }"


def search_space(
    own: str | Path | Mapping[str, Any] | None, chosen: Layer, resolve: Callable[[Layer], Config]
) -> Space:
    """What the user has `chosen` stays fixed. Every end and choice is checked as a setting."""
    base = resolve(chosen)
    if own is None:
        usable = type(base.agent).model_fields.keys() - base.agent.idle()
        usual = as_layer(read_toml(PRESETS / "search.toml"))
        layer = {
            place: usual[place] for place in usual if place[1] in usable and place not in chosen
        }
    else:
        layer = as_layer(own if isinstance(own, Mapping) else read_toml(Path(own).expanduser()))
    if not layer:
        raise UsageError("the search space is empty. Name some settings in a --space file.")
    space = {}
    for (group, key), values in layer.items():
        name = dotted(group, key)
        if group not in ("agent", "env", "network", "replay"):
            raise UsageError(
                f"{name} cannot be searched. A space has the tables [agent], [env], [network] "
                "and [replay]."
            )
        if (group, key) in chosen:
            raise UsageError(f"{name} is both fixed and in the search space. Remove one of them.")
        checked = functools.partial(_checked, resolve, chosen, (group, key))
        space[name] = _distribution(name, values, checked)
    return space


def _checked(
    resolve: Callable[[Layer], Config], chosen: Layer, place: tuple[str, str], value: Any
) -> Any:
    return getattr(getattr(resolve(chosen | {place: value}), place[0]), place[1])


def _distribution(
    name: str, values: Any, checked: Callable[..., Any]
) -> distributions.BaseDistribution:
    match values:
        case [_, *_] if all(isinstance(value, str | int | float) for value in values):
            for value in values:
                checked(value)
            return distributions.CategoricalDistribution(values)
        case {"low": low, "high": high, **more} if more in ({}, {"log": True}, {"log": False}):
            low, high = checked(low), checked(high)
            kinds = {int: distributions.IntDistribution, float: distributions.FloatDistribution}
            if kind := kinds.get(type(low)):
                try:
                    return kind(low, high, log=bool(more.get("log")))
                except ValueError as error:
                    raise UsageError(f"the range of {name} is impossible: {error}") from None
    raise UsageError(f"the search space gives {name} as {values!r:.200}. {FORMS}.")
