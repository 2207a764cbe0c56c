"""Torsos turn a batch of observations into a batch of features."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from playfield.errors import UsageError
from playfield.networks.cnns import CNN, PLANS
from playfield.networks.dense import INITIALISERS, MLP, Style, branched
from playfield.networks.settings import NetworkSettings
from playfield.timestep import Array
from playfield.usercode import users_code

JOIN_WIDTH = 256
LIVE_BIAS = 0.01  # with none, ReLUs have no gradient at an observation that standardises to zeros


def built_in_torso(
    settings: NetworkSettings,
    on_cpu: bool,
    noisy: bool,
    name: str,
    inputs: dict[str, Array],
    noise: Array,
) -> Array:
    """A branch for each input, and a layer that joins them if there are several."""
    activation, init = getattr(nn, settings.activation or "relu"), INITIALISERS[settings.init]
    style = in_mlp = Style(activation, init, settings.layer_norm, settings.dropout, noisy)
    # A ReLU critic's values grow with the size of the observation. Where every step costs the
    # same, that alone teaches the policy to keep still, and it never finds the goal.
    if name == "value_torso" and not settings.activation:
        in_mlp = dataclasses.replace(style, activation=nn.tanh)
    if settings.torso == "mlp":
        flat = [array.reshape(len(array), -1) for array in inputs.values()]
        inputs = {"vector": jnp.concatenate(flat, -1)}

    def branch(name: str, array: Array, noise: Array) -> Array:
        if array.ndim == 2:
            widths = (settings.width,) * settings.depth
            return MLP(widths, in_mlp, LIVE_BIAS, name=name)(array, noise)
        plan = PLANS[str(settings.torso)]
        return CNN(plan, style, on_cpu, settings.widen, settings.precision, name=name)(array, noise)

    if len(inputs) == 1:
        return branch(name, next(iter(inputs.values())), noise)
    branches = [
        branch(f"{name}_{key}", array, branched(noise, index))
        for index, (key, array) in enumerate(inputs.items(), 1)
    ]
    return MLP((JOIN_WIDTH,), style, name=name)(jnp.concatenate(branches, -1), branched(noise, 0))


def users_torso(
    torso: type[nn.Module], settings: NetworkSettings, name: str, inputs: dict[str, Array]
) -> Array:
    """A lone input is passed as an array."""
    first, *others = inputs.values()
    with users_code(f"the torso {torso.__name__}"):
        features = torso(**settings.kwargs, name=name)(inputs if others else first)
    if getattr(features, "shape", ())[:1] != first.shape[:1]:
        raise UsageError(
            f"the torso {torso.__name__} must return one array with a row for each of the "
            f"{len(first)} inputs in its batch, but returned {jax.tree.map(jnp.shape, features)}."
        )
    return features
