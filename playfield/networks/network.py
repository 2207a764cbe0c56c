"""A torso, a memory and an agent's heads, joined into one network."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct, traverse_util
from flax.core import FrozenDict

from playfield import usercode
from playfield.networks.dense import branched
from playfield.networks.inputs import as_inputs, shifted
from playfield.networks.memory import memory_for
from playfield.networks.settings import NetworkSettings
from playfield.networks.sharing import shared_out
from playfield.networks.standardise import Statistics
from playfield.networks.torsos import built_in_torso, users_torso
from playfield.timestep import Array, Spec, Tree

type Outputs = dict[str, Any]  # by the name of the head


class Layers(nn.Module):
    settings: NetworkSettings
    heads: Mapping[str, nn.Module]
    on_cpu: bool
    own_torso: type[nn.Module] | None
    frozen_torso: bool

    @nn.nowrap
    def trunk_of(self, head: str) -> str:
        """A trunk is a torso and its memory. Heads share one, or have one each."""
        return "shared" if self.settings.shared else head

    @nn.compact
    def __call__(self, *arguments: Any, stage: str) -> Any:
        """In two stages, since only the trunks are split over devices."""
        return self._trunks(*arguments) if stage == "trunks" else self._heads(*arguments)

    @nn.nowrap
    def _trunks(
        self, memory: Tree, inputs: dict[str, Array], first: Array, noise: Array
    ) -> tuple[Tree, dict[str, Array]]:
        memory, features = dict(memory), {}
        noisy = any(getattr(head, "noisy", False) for head in self.heads.values())
        if noise is not None and self.settings.random_shift:
            inputs = shifted(inputs, self.settings.random_shift, branched(noise, 0))
        for index, trunk in enumerate(sorted({self.trunk_of(head) for head in self.heads}), 1):
            # The torso sees all rows as one batch; only the memory steps through time.
            if self.own_torso:
                rows = users_torso(self.own_torso, self.settings, f"{trunk}_torso", inputs)
            else:
                name, keys = f"{trunk}_torso", branched(noise, index)
                rows = built_in_torso(self.settings, self.on_cpu, noisy, name, inputs, keys)
            rows = jax.lax.stop_gradient(rows) if self.frozen_torso else rows
            features[trunk] = rows.reshape(*first.shape, -1)
            if memory:
                remember = memory_for(self.settings, f"{trunk}_memory")
                memory[trunk], features[trunk] = remember(memory[trunk], features[trunk], first)
        return memory, features

    @nn.nowrap
    def _heads(self, features: dict[str, Array], legal: Array) -> Outputs:
        return {
            name: head(features[self.trunk_of(name)], legal) for name, head in self.heads.items()
        }


class Network(struct.PyTreeNode):
    """The layers and the scales of their data. Parameters are the agent's, and are passed in."""

    layers: Layers = struct.field(pytree_node=False)
    spec: Spec = struct.field(pytree_node=False)
    statistics: dict[str, Statistics]
    mesh: jax.sharding.Mesh | None = struct.field(pytree_node=False, default=None)
    is_acting: bool = struct.field(pytree_node=False, default=False)  # see `shared_out`
    reward_scale: Array = None  # the reward that the agent sees as 1
    inherited: dict[str, Array] | None = None  # parameters by path, which `init` puts in place
    key: Array = None  # draws noisy weights and quantile fractions. Without it, nothing is drawn

    @classmethod
    def build(
        cls,
        settings: NetworkSettings,
        heads: Mapping[str, nn.Module],
        spec: Spec,
        on_cpu: bool,
        may_import: bool = True,
        frozen_torso: bool = False,
    ) -> Network:
        own = None
        if settings.has_own_torso:
            own = usercode.find_class(str(settings.torso), nn.Module, may_import)
        layers = Layers(settings.fitted_to(spec), FrozenDict(heads), on_cpu, own, frozen_torso)
        return cls(layers, spec, {})

    def __call__(
        self,
        params: Tree,
        memory: Tree,
        obs: Tree,
        first: Array,
        legal: Array = None,
        noise: Array = None,
    ) -> tuple[Tree, Outputs]:
        """Unrolls over `obs` [T, B, frame stack, ...] and `first` [T, B]. Acting is T = 1."""
        trunks = (
            Network._trunks
            if self.mesh is None
            else shared_out(Network._trunks, self.mesh, self.is_acting)
        )
        memory, features = trunks(self, params, memory, (obs, first, noise))
        return memory, self._apply(params, features, legal, stage="heads")

    def _trunks(self, params: Tree, memory: Tree, rows: Tree) -> tuple[Tree, dict[str, Array]]:
        obs, first, noise = rows
        inputs = self._inputs(obs)
        noise = None if noise is None else jax.lax.collapse(noise, 0, 2)
        return self._apply(params, memory, inputs, first, noise, stage="trunks")

    def _inputs(self, obs: Tree) -> dict[str, Array]:
        return as_inputs(self.spec, self.statistics, obs, self.layers.settings.motion)

    def _apply(self, params: Tree, *arguments: Any, stage: str) -> Any:
        rngs = {} if self.key is None else {"sample": self.key}
        return self.layers.apply({"params": params}, *arguments, stage=stage, rngs=rngs)

    def sampling(self, key: Array) -> Network:
        return self.replace(key=jax.random.fold_in(key, 1))

    def noise(self, key: Array, shape: tuple[int, ...]) -> Array:
        """A key for the dropout and shift of each row, or None if there is neither."""
        if self.layers.settings.dropout or self.layers.settings.random_shift:
            return jax.random.bits(jax.random.fold_in(key, 2), (*shape, 2))
        return None

    @property
    def has_memory(self) -> bool:
        return self.layers.settings.memory != "none"

    def init(self, key: Array) -> Tree:
        obs = jax.tree.map(lambda frames: frames[None], self.blank_frames(1))
        inputs, first = self._inputs(obs), jnp.ones((1, 1), bool)
        (_, features), trunks = self.layers.init_with_output(
            key, self.blank_memory(1), inputs, first, None, stage="trunks"
        )
        params = {
            **trunks.get("params", {}),
            **self.layers.init(key, features, None, stage="heads")["params"],
        }
        flat = traverse_util.flatten_dict(params, sep="/") | (self.inherited or {})
        return traverse_util.unflatten_dict(flat, sep="/")

    def blank_frames(self, batch: int) -> Tree:
        return {
            name: jnp.zeros((batch, self.spec.frame_stack, *shape), dtype)
            for name, (shape, dtype) in self.spec.inputs.items()
        }

    def blank_memory(self, batch: int) -> Tree:
        memory = memory_for(self.layers.settings)
        heads = self.layers.heads if self.has_memory else {}
        return {self.layers.trunk_of(head): memory.blank(batch) for head in heads}

    def having_seen(self, obs: Tree) -> Network:
        """Adds a batch of single, unstacked observations to the statistics."""
        if not self.layers.settings.standardise or (self.layers.frozen_torso and self.statistics):
            return self
        known = self.statistics
        statistics = {
            name: known[name].updated(frames) if known else Statistics.around(frames)
            for name, frames in obs.items()
            if name != "categories"
        }
        return self.replace(statistics=statistics)
