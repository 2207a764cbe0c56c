"""A torso, a memory and an agent's heads, joined into one network."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from flax.core import FrozenDict

from playfield.networks.memory import LSTM
from playfield.networks.settings import NetworkSettings
from playfield.networks.standardise import Statistics
from playfield.networks.torsos import make_torso
from playfield.timestep import Array, Spec, Tree

Outputs: TypeAlias = dict[str, Any]  # by the name of the head


class Layers(nn.Module):
    settings: NetworkSettings
    heads: Mapping[str, nn.Module]
    on_cpu: bool

    @nn.nowrap
    def trunk_of(self, head: str) -> str:
        """A trunk is a torso and its memory. Heads share one, or have one each."""
        return "shared" if self.settings.shared else head

    @nn.compact
    def __call__(self, memory: Tree, inputs: Array, first: Array) -> tuple[Tree, Outputs]:
        memory, features = dict(memory), {}
        for trunk in sorted({self.trunk_of(head) for head in self.heads}):
            # The torso sees all rows as one batch; only the memory steps through time.
            torso = make_torso(self.settings, self.on_cpu, name=f"{trunk}_torso")
            features[trunk] = torso(inputs.reshape(-1, *inputs.shape[2:])).reshape(*first.shape, -1)
            if memory:
                lstm = LSTM(self.settings.memory_size, name=f"{trunk}_memory")
                memory[trunk], features[trunk] = lstm(memory[trunk], features[trunk], first)
        return memory, {
            name: head(features[self.trunk_of(name)]) for name, head in self.heads.items()
        }


class Network(struct.PyTreeNode):
    """The layers and their input statistics. Parameters are the agent's, and are passed in."""

    layers: Layers = struct.field(pytree_node=False)
    spec: Spec = struct.field(pytree_node=False)
    statistics: Statistics | None

    @classmethod
    def build(
        cls, settings: NetworkSettings, heads: Mapping[str, nn.Module], spec: Spec, on_cpu: bool
    ) -> "Network":
        return cls(Layers(settings.fitted_to(spec), FrozenDict(heads), on_cpu), spec, None)

    def __call__(
        self, params: Tree, memory: Tree, obs: Array, first: Array
    ) -> tuple[Tree, Outputs]:
        """Unrolls over `obs` [T, B, frame stack, ...] and `first` [T, B]. Acting is T = 1."""
        return self.layers.apply({"params": params}, memory, self._inputs(obs), first)  # type: ignore[return-value]

    @property
    def has_memory(self) -> bool:
        return self.layers.settings.memory != "none"

    def init(self, key: Array) -> Tree:
        inputs = self._inputs(self.blank_frames(1)[None])
        return self.layers.init(key, self.blank_memory(1), inputs, jnp.ones((1, 1), bool))["params"]

    def blank_frames(self, batch: int) -> Array:
        return jnp.zeros((batch, self.spec.frame_stack, *self.spec.obs_shape), self.spec.obs_dtype)

    def blank_memory(self, batch: int) -> Tree:
        size = self.layers.settings.memory_size
        heads = self.layers.heads if self.has_memory else {}
        return {self.layers.trunk_of(head): LSTM.blank(size, batch) for head in heads}

    def having_seen(self, frames: Array) -> "Network":
        """Adds a batch of single, unstacked observations to the statistics."""
        if not self.layers.settings.standardise:
            return self
        if self.statistics is None:
            return self.replace(statistics=Statistics.around(frames))
        return self.replace(statistics=self.statistics.updated(frames))

    def _inputs(self, obs: Array) -> Array:
        """Scaled floats, with the stacked frames side by side on the last axis."""
        if self.statistics is not None:
            obs = self.statistics.standardise(obs)
        elif obs.dtype == jnp.uint8:
            obs = obs * jnp.float32(1 / 255)
        return jax.lax.collapse(jnp.moveaxis(obs, 2, -2), obs.ndim - 2)
