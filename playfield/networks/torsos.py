"""Torsos turn a batch of observations into a batch of features."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from playfield.errors import UsageError
from playfield.networks.convolution import convolve, convolve_on_cpu
from playfield.networks.settings import NATURE_SIDE, NetworkSettings
from playfield.timestep import Array
from playfield.usercode import users_code

HIDDEN_INIT = nn.initializers.orthogonal(2**0.5)
NATURE_KERNELS = ((8, 4, 0), (4, 2, 0), (3, 1, 0))  # side, stride and padding: Mnih et al. (2015)
CNN_SIZES = {"nature": ((32, 64, 64), 512), "slim": ((16, 32, 32), 256)}  # channels and width
LARGEST_MAP = 12  # a side beyond which the dense layer would hold nearly all the parameters
JOIN_WIDTH = 256
LIVE_BIAS = 0.01  # with none, ReLUs have no gradient at an observation that standardises to zeros
CPU_CHUNK = 32  # images whose activations still fit in a CPU's cache
MOST_CHUNKS = 16  # each is compiled apart, which runs faster than a loop


class MLP(nn.Module):
    widths: tuple[int, ...]
    activation: Callable[[Array], Array]
    bias: float = 0.0

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        features = inputs.reshape(len(inputs), -1)
        bias_init = nn.initializers.constant(self.bias, jnp.float32)
        for width in self.widths:
            layer = nn.Dense(width, kernel_init=HIDDEN_INIT, bias_init=bias_init)
            features = self.activation(layer(features))
        return features


def kernels_for(side: int) -> list[tuple[int, int, int]]:
    """Convolutions that fit an image with this shorter side: Nature's wherever they can."""
    kernels: list[tuple[int, int, int]] = []
    waiting = list(NATURE_KERNELS) if side >= NATURE_SIDE else []
    while waiting or side > LARGEST_MAP or len(kernels) < 2:
        fitting = (4, 2, 1) if side > LARGEST_MAP else (3, 1, int(side < 5))
        size, stride, padding = waiting.pop(0) if waiting else fitting
        kernels.append((size, stride, padding))
        side = (side + 2 * padding - size) // stride + 1
    return kernels


class CNN(nn.Module):
    """Convolutions that fit the image, then one dense layer."""

    channels: tuple[int, ...]  # the last serves all further layers
    width: int
    activation: Callable[[Array], Array]
    on_cpu: bool

    @nn.compact
    def __call__(self, images: Array) -> Array:
        layers, before = [], images.shape[-1]
        for index, (side, stride, padding) in enumerate(kernels_for(min(images.shape[1:3]))):
            after = self.channels[min(index, len(self.channels) - 1)]
            kernel = self.param(f"kernel_{index}", HIDDEN_INIT, (side, side, before, after))
            bias = self.param(f"bias_{index}", nn.initializers.zeros, (after,))
            layers.append((kernel, bias, stride, padding))
            before = after

        def convolutions(maps: Array) -> Array:
            for kernel, bias, stride, padding in layers:
                if padding:
                    maps = jnp.pad(maps, [(0, 0), (padding,) * 2, (padding,) * 2, (0, 0)])
                maps = (convolve_on_cpu if self.on_cpu else convolve)(maps, kernel, stride)
                maps = self.activation(maps + bias)
            return maps

        maps = _in_chunks(convolutions, images) if self.on_cpu else convolutions(images)
        return MLP((self.width,), self.activation)(maps)


def _in_chunks(function: Callable[[Array], Array], batch: Array) -> Array:
    """`function(batch)`, a few rows at a time."""
    count = min(math.ceil(len(batch) / CPU_CHUNK), MOST_CHUNKS)
    return jnp.concatenate([function(chunk) for chunk in jnp.array_split(batch, count)])


def built_in_torso(
    settings: NetworkSettings, on_cpu: bool, name: str, inputs: dict[str, Array]
) -> Array:
    """A branch for each input, and a layer that joins them if there are several."""
    activation = getattr(nn, settings.activation or "relu")
    # A ReLU critic's values grow with the size of the observation. Where every step costs the
    # same, that alone teaches the policy to keep still, and it never finds the goal.
    in_mlp = nn.tanh if name == "value_torso" and not settings.activation else activation
    if settings.torso == "mlp":
        flat = [array.reshape(len(array), -1) for array in inputs.values()]
        inputs = {"vector": jnp.concatenate(flat, -1)}

    def branch(name: str, array: Array) -> Array:
        if array.ndim == 2:
            return MLP((settings.width,) * settings.depth, in_mlp, LIVE_BIAS, name=name)(array)
        return CNN(*CNN_SIZES[str(settings.torso)], activation, on_cpu, name=name)(array)

    if len(inputs) == 1:
        return branch(name, *inputs.values())
    branches = [branch(f"{name}_{key}", array) for key, array in inputs.items()]
    return MLP((JOIN_WIDTH,), activation, name=name)(jnp.concatenate(branches, -1))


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
