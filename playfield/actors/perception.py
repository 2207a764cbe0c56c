"""One step of a network that is acting, with what it keeps from the steps before."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from playfield.networks.network import Network, Outputs
from playfield.timestep import Array, Tree


class Recall(NamedTuple):
    frames: Array  # [B, frame stack, ...], oldest first
    memory: Tree

    @classmethod
    def blank(cls, network: Network, batch: int) -> "Recall":
        return cls(network.blank_frames(batch), network.blank_memory(batch))


def perceive(
    network: Network, params: Tree, recall: Recall, obs: Array, first: Array
) -> tuple[Recall, Outputs]:
    """An episode's first frame fills the stack. Zeros would be outliers once standardised."""
    starts = jnp.expand_dims(first, range(1, obs.ndim + 1))
    earlier = jnp.where(starts, obs[:, None], recall.frames[:, 1:])
    frames = jnp.concatenate([earlier, obs[:, None]], axis=1)
    memory, outputs = network(params, recall.memory, frames[None], first[None])
    return Recall(frames, memory), jax.tree.map(lambda output: output[0], outputs)
