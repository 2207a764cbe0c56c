"""The convolutional torsos of the papers, fitted to images of any size."""

import math
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from playfield.networks.convolution import convolve, convolve_on_cpu
from playfield.networks.dense import MLP, Style
from playfield.networks.settings import NATURE_SIDE
from playfield.timestep import Array

type Kernel = tuple[int, int, int]  # side, stride and padding
type Layer = Callable[[Array], Array]

LARGEST_MAP = 12  # a side beyond which the dense layer would hold nearly all the parameters
CPU_CHUNK = 32  # images whose activations still fit in a CPU's cache
MOST_CHUNKS = 16  # each is compiled apart, which runs faster than a loop


class Plan(NamedTuple):
    kernels: tuple[Kernel, ...] | None  # None for residual stages
    channels: tuple[int, ...]  # the last serves all further layers
    width: int


_NATURE_KERNELS = (8, 4, 0), (4, 2, 0), (3, 1, 0)
PLANS = {
    "nature": Plan(_NATURE_KERNELS, (32, 64, 64), 512),  # Mnih et al. (2015)
    "slim": Plan(_NATURE_KERNELS, (16, 32, 32), 256),
    "dqn2013": Plan(_NATURE_KERNELS[:2], (16, 32), 256),  # Mnih et al. (2013)
    "efficient": Plan(((5, 5, 0), (5, 5, 0)), (32, 64), 256),  # van Hasselt et al. (2019)
    "resnet": Plan(None, (16, 32, 32), 256),  # Espeholt et al. (2018), figure 3
}


def kernels_for(side: int, wanted: tuple[Kernel, ...]) -> list[Kernel]:
    """Convolutions that fit an image with this shorter side: the paper's wherever they can."""
    kernels: list[Kernel] = []
    waiting = list(wanted) if side >= NATURE_SIDE else []
    while waiting or side > LARGEST_MAP or len(kernels) < 2:
        fitting = (4, 2, 1) if side > LARGEST_MAP else (3, 1, int(side < 5))
        size, stride, padding = waiting.pop(0) if waiting else fitting
        kernels.append((size, stride, padding))
        side = (side + 2 * padding - size) // stride + 1
    return kernels


class CNN(nn.Module):
    """Convolutions that fit the image, then one dense layer."""

    plan: Plan
    style: Style
    on_cpu: bool
    widen: int = 1
    precision: str = "float32"

    @nn.compact
    def __call__(self, images: Array, noise: Array = None) -> Array:
        side, channels = min(images.shape[1:3]), images.shape[-1]
        layers = (self._plain if self.plan.kernels else self._residual)(side, channels)
        count = min(math.ceil(len(images) / CPU_CHUNK), MOST_CHUNKS) if self.on_cpu else 1
        maps = jnp.concatenate([_through(layers, part) for part in jnp.array_split(images, count)])
        flat = maps.reshape(len(maps), -1).astype(jnp.float32)
        return MLP((self.plan.width,), self.style)(flat, noise)

    @nn.nowrap
    def _plain(self, side: int, before: int) -> list[Layer]:
        layers = []
        for index, kernel in enumerate(kernels_for(side, self.plan.kernels or ())):
            after = self._channels(index)
            layers += [self._convolution(index, kernel, before, after), self.style.nonlinearity()]
            before = after
        return layers

    @nn.nowrap
    def _residual(self, side: int, before: int) -> list[Layer]:
        layers, kernel = [], (3, 1, 1)
        for stage in range(max(len(self.plan.channels), math.ceil(math.log2(side / LARGEST_MAP)))):
            after = self._channels(stage)
            layers += [self._convolution(5 * stage, kernel, before, after), _max_pool]
            for index in 5 * stage + 1, 5 * stage + 3:
                block = [
                    self.style.nonlinearity(),
                    self._convolution(index, kernel, after, after),
                    self.style.nonlinearity(),
                    # Otherwise each block would double the variance.
                    self._convolution(index + 1, kernel, after, after, gain=0.1),
                ]
                layers.append(lambda maps, block=block: maps + _through(block, maps))  # type: ignore[misc]
            before = after
        return [*layers, self.style.nonlinearity()]

    @nn.nowrap
    def _channels(self, index: int) -> int:
        return self.widen * self.plan.channels[min(index, len(self.plan.channels) - 1)]

    @nn.nowrap
    def _convolution(
        self, index: int, kernel: Kernel, before: int, after: int, gain: float = 1.0
    ) -> Layer:
        side, stride, padding = kernel
        shape = side, side, before, after
        weights = self.param(f"kernel_{index}", lambda key: gain * self.style.init(key, shape))
        bias = self.param(f"bias_{index}", nn.initializers.zeros, (after,))

        def layer(maps: Array) -> Array:
            if padding:
                maps = jnp.pad(maps, [(0, 0), (padding,) * 2, (padding,) * 2, (0, 0)])
            maps, kernel, offset = (each.astype(self.precision) for each in (maps, weights, bias))
            return (convolve_on_cpu if self.on_cpu else convolve)(maps, kernel, stride) + offset

        return layer


def _through(layers: list[Layer], maps: Array) -> Array:
    for layer in layers:
        maps = layer(maps)
    return maps


def _max_pool(maps: Array) -> Array:
    """3x3 with a stride of 2. `nn.max_pool`'s gradient may not compile for repeatable GPU runs."""
    for axis in 1, 2:
        size = maps.shape[axis]
        edges = [(size % 2, 1) if each == axis else (0, 0) for each in range(4)]
        padded = jnp.pad(maps, edges, constant_values=-jnp.inf)
        parts = [
            jax.lax.slice_in_dim(padded, at, at + size - 1 + size % 2, 2, axis) for at in range(3)
        ]
        maps = jnp.maximum(jnp.maximum(parts[0], parts[1]), parts[2])
    return maps
