"""An env and its network in words, for the opening lines of `train` and for `check`."""

import textwrap
from collections.abc import Mapping

from playfield import usercode
from playfield.envs.spaces import Spaces
from playfield.networks.settings import NATURE_SIDE
from playfield.stats import counted
from playfield.training.trainer import Trainer

LABEL_WIDTH = 10


def as_lines(entries: Mapping[str, str]) -> str:
    """Labels and wrapped text. An empty entry is left out, and a path is never broken."""
    return "\n".join(
        textwrap.fill(
            text,
            100,
            initial_indent=f"{label:<{LABEL_WIDTH}}",
            subsequent_indent=" " * LABEL_WIDTH,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for label, text in entries.items()
        if text
    )


def describe(trainer: Trainer) -> dict[str, str]:
    spaces = trainer.collector.envs.spaces
    left_out = spaces.observations.left_out
    return {
        "inputs": _inputs(spaces),
        "left out": f"{', '.join(left_out)}, which no network takes" if left_out else "",
        "actions": _actions(spaces) + (", with the env's mask" if trainer.is_masked else ""),
        "network": _network(trainer),
    }


def _inputs(spaces: Spaces) -> str:
    spec = spaces.spec
    parts = [
        f"{'image' if not part.path else part.label} {'x'.join(map(str, part.shape))} "
        f"({part.format})"
        for part in spaces.observations.images
    ]
    parts += [counted(spec.numbers, "number")] if spec.numbers else []
    if spec.categories:
        count = counted(len(spec.categories), "discrete value")
        parts += [f"{count} (one-hot, {sum(spec.categories):,} wide)"]
    parts += [f"{spec.frame_stack} frames stacked"] if spec.frame_stack > 1 else []
    return ", ".join(parts)


def _actions(spaces: Spaces) -> str:
    spec = spaces.spec
    parts = []
    if len(spec.choices) == 1:
        parts += [f"one of {spec.choices[0]:,}"]
    elif spec.choices:
        parts += [f"{len(spec.choices):,} choices"]
    parts += [counted(spec.amounts, "continuous value")] if spec.amounts else []
    return " and ".join(parts)


def _network(trainer: Trainer) -> str:
    network, spec = trainer.config.network, trainer.collector.envs.spaces.spec
    parts = [f"MLP {network.depth}x{network.width}"]
    if network.has_own_torso:
        parts = [usercode.short_name(str(network.torso))]
    elif network.torso != "mlp":
        cnns = [
            f"{network.torso} CNN"
            + " with small kernels"
            * (network.torso != "resnet" and min(image.shape[:2]) < NATURE_SIDE)
            for image in spec.images
        ]
        parts = cnns + (parts if spec.numbers or spec.categories else [])
    if network.memory != "none":
        name = network.memory if network.memory == "transformer" else network.memory.upper()
        parts += [f"{name} {network.memory_size}"]
    return f"{' + '.join(parts)}, {trainer.parameter_count:,} parameters"
