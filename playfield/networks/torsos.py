"""Torsos turn a batch of observations into a batch of features."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp

from playfield.networks.convolution import convolve, convolve_on_cpu
from playfield.networks.settings import NetworkSettings
from playfield.timestep import Array

HIDDEN_INIT = nn.initializers.orthogonal(2**0.5)
NATURE_KERNELS = ((8, 4), (4, 2), (3, 1))  # side and stride, from Mnih et al. (2015)
CPU_CHUNK = 32  # images whose activations still fit in a CPU's cache
MOST_CHUNKS = 16  # each is compiled apart, which runs faster than a loop


class MLP(nn.Module):
    widths: tuple[int, ...]
    activation: Callable[[Array], Array]

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        features = inputs.reshape(len(inputs), -1)
        for width in self.widths:
            features = self.activation(nn.Dense(width, kernel_init=HIDDEN_INIT)(features))
        return features


class CNN(nn.Module):
    """Three convolutions with the Nature kernels, then one dense layer."""

    channels: tuple[int, int, int]
    width: int
    activation: Callable[[Array], Array]
    on_cpu: bool

    @nn.compact
    def __call__(self, images: Array) -> Array:
        layers = []
        sizes = (images.shape[-1], *self.channels)
        for index, (side, stride) in enumerate(NATURE_KERNELS):
            shape = (side, side, sizes[index], sizes[index + 1])
            kernel = self.param(f"kernel_{index}", HIDDEN_INIT, shape)
            bias = self.param(f"bias_{index}", nn.initializers.zeros, shape[-1:])
            layers.append((kernel, bias, stride))

        def convolutions(maps: Array) -> Array:
            for kernel, bias, stride in layers:
                maps = (convolve_on_cpu if self.on_cpu else convolve)(maps, kernel, stride)
                maps = self.activation(maps + bias)
            return maps

        maps = _in_chunks(convolutions, images) if self.on_cpu else convolutions(images)
        return MLP((self.width,), self.activation)(maps)


def _in_chunks(function: Callable[[Array], Array], batch: Array) -> Array:
    """`function(batch)`, a few rows at a time."""
    count = min(math.ceil(len(batch) / CPU_CHUNK), MOST_CHUNKS)
    return jnp.concatenate([function(chunk) for chunk in jnp.array_split(batch, count)])


def make_torso(settings: NetworkSettings, on_cpu: bool, name: str) -> nn.Module:
    activation = getattr(nn, str(settings.activation))
    if settings.torso == "nature":
        return CNN((32, 64, 64), 512, activation, on_cpu, name=name)
    if settings.torso == "slim":
        return CNN((16, 32, 32), 256, activation, on_cpu, name=name)
    return MLP((settings.width,) * settings.depth, activation, name=name)
