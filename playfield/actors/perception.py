"""One step of a network that is acting, with what it keeps from the steps before."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from playfield.networks.network import Network, Outputs
from playfield.timestep import Array, TimeStep, Tree

# On a CPU this keeps a small step on one thread. Waking a second takes longer than the step.
IN_ORDER = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


class Recall(NamedTuple):
    frames: Tree  # each part is [B, frame stack, ...], oldest first
    memory: Tree

    @classmethod
    def blank(cls, network: Network, batch: int) -> Recall:
        return cls(network.blank_frames(batch), network.blank_memory(batch))


class Sight(NamedTuple):
    """The fields of a `TimeStep` that acting needs."""

    obs: Tree
    first: Array
    legal: Array

    @classmethod
    def of(cls, timestep: TimeStep) -> Sight:
        return cls(timestep.obs, timestep.first, timestep.legal)


def perceive(
    network: Network, params: Tree, recall: Recall, sight: Sight, noise: Array = None
) -> tuple[Recall, Outputs]:
    def stacked(frames: Array, frame: Array) -> Array:
        """An episode's first frame fills the stack. Zeros would be outliers once standardised."""
        if frame.ndim == frames.ndim:  # a caller of `Policy` has stacked them already
            return frame
        starts = jnp.expand_dims(sight.first, range(1, frames.ndim))
        earlier = jnp.where(starts, frame[:, None], frames[:, 1:])
        return jnp.concatenate([earlier, frame[:, None]], axis=1)

    frames = jax.tree.map(stacked, recall.frames, sight.obs)
    one_row = jax.tree.map(lambda field: field[None], (*sight._replace(obs=frames), noise))
    memory, outputs = network(params, recall.memory, *one_row)
    return Recall(frames, memory), jax.tree.map(lambda output: output[0], outputs)
