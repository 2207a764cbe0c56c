"""`--init-from`: which of another run's weights fit this network."""

import collections
import re
from typing import Any, NamedTuple

import numpy as np
from flax import traverse_util

from playfield.errors import UsageError
from playfield.networks.settings import NetworkSettings
from playfield.networks.standardise import Statistics
from playfield.rundir import arrays
from playfield.rundir.folder import RunFolder
from playfield.timestep import Array
from playfield.training.state import Inheritance
from playfield.training.trainer import Trainer

MOST_WEIGHT = 10_000  # observations that inherited statistics count for, so that they can adapt
_TRUNK = re.compile(r"^[^/]*?(?=_(torso|memory))")


class Transfer(NamedTuple):
    inheritance: Inheritance
    taken: list[str]  # layers
    fresh: list[str]


def transfer(run: str, trainer: Trainer) -> Transfer:
    """Reads only arrays and settings, so nothing of the other run's code is imported."""
    data, saved = arrays.load(RunFolder.existing(run).saved_policy("last"))
    theirs = traverse_util.flatten_dict(saved["params"], sep="/")
    shapes = trainer.learning_shapes
    layers: dict[str, dict[str, Array]] = collections.defaultdict(dict)
    for path, like in traverse_util.flatten_dict(shapes.learner.agent.params, sep="/").items():
        layers[_layer(path)][path] = _counterpart(theirs, path, like.shape)
    taken = [name for name, parts in layers.items() if all(p is not None for p in parts.values())]
    fresh = [name for name in layers if name not in taken]

    # With another choice of these, the weights would fit and mean something else.
    meanings = {"standardise": False, "activation": "relu", "layer_norm": False, "motion": False}
    sizes = dict.fromkeys(["torso", "width", "depth", "widen"])
    if _differences(data, trainer, meanings) or not taken:
        options = _differences(data, trainer, sizes | meanings)
        raise UsageError(
            f"the weights of {run} need {options}."
            if options
            else f"no layer of {run} fits this network, since its inputs differ."
        )
    if trainer.config.run.freeze_torso and (random := [name for name in fresh if "_torso" in name]):
        raise UsageError(f"--freeze-torso would keep {random[0]} random: it does not fit {run}'s.")

    statistics = {
        name: Statistics(**part)._replace(weight=np.minimum(part["weight"], MOST_WEIGHT))
        for name, part in saved.get("statistics", {}).items()
        if name in (ours := shapes.network.statistics)
        and part["mean"].shape == ours[name].mean.shape
    }
    params = {path: array for name in taken for path, array in layers[name].items()}
    return Transfer(Inheritance(params, statistics), taken, fresh)


def _differences(data: dict[str, Any], trainer: Trainer, defaults: dict[str, Any]) -> str:
    """The options that would give this network the saved one's values of these settings."""
    ours, theirs = trainer.config.network, NetworkSettings(**data["network"])
    return " ".join(
        f"{ours.option(key)} {str(needed).lower()}"
        for key, default in defaults.items()
        if (needed := getattr(theirs, key) or default) != (getattr(ours, key) or default)
    )


def _layer(path: str) -> str:
    """A kernel and its bias are taken together or not at all."""
    return re.sub(r"/(kernel|scale|bias)$", "", re.sub(r"/(kernel|bias)_(\d+)$", r"/Conv_\2", path))


def _counterpart(theirs: dict[str, Any], path: str, shape: tuple[int, ...]) -> Array:
    """Agents name a torso after its head, so any torso of theirs can stand for one of ours."""
    alike = [other for other in sorted(theirs) if _TRUNK.sub("", other) == _TRUNK.sub("", path)]
    found = theirs.get(path if path in theirs else next(iter(alike), ""))
    return found if found is not None and found.shape == shape else None
