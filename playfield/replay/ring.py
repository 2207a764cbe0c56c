"""The ring itself: adding rollouts, and reading windows of consecutive rows."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from playfield.replay.storage import DeviceStorage, HostStorage
from playfield.timestep import Array, Past, Trajectory, Tree


class RingState(NamedTuple):
    frames: Tree  # [length, envs, ...], unless the host keeps them
    rows: Trajectory  # [length, envs]: everything but the observations
    head: Array  # where the next row goes
    filled: Array


def _stored(rollout: Trajectory) -> tuple[Tree, Trajectory]:
    """The newest frame of each stack, and the rest. The final row returns in the next rollout."""
    rollout = jax.tree.map(lambda field: field[:-1], rollout)
    memory = _map_pasts(lambda rows: rows[:, :, -1], rollout.memory)
    rows = rollout._replace(timestep=rollout.timestep._replace(obs=None), extras={}, memory=memory)
    return jax.tree.map(lambda stacks: stacks[:, :, -1], rollout.timestep.obs), rows


def _is_past(node: Tree) -> bool:
    return isinstance(node, Past)


def _map_pasts(change: Callable[..., Array], *memories: Tree) -> Tree:
    """The first memory, with new rows in each of its `Past`s."""

    def changed(*nodes: Tree) -> Tree:
        if not _is_past(nodes[0]):
            return nodes[0]
        return nodes[0]._replace(rows=change(*(node.rows for node in nodes)))

    return jax.tree.map(changed, *memories, is_leaf=_is_past)


def bytes_per_observation(rollout: Trajectory) -> int:
    fields = jax.tree.leaves(jax.eval_shape(_stored, rollout))
    return sum(math.prod(field.shape[2:]) * field.dtype.itemsize for field in fields)


@dataclass(frozen=True)
class Ring:
    length: int
    frame_stack: int
    storage: DeviceStorage | HostStorage
    memory_window: int = 1  # rows in a `Past`

    @property
    def history(self) -> int:
        """The stored rows from which one is rebuilt, itself included."""
        return max(self.frame_stack, self.memory_window)

    def init(self, rollout: Trajectory) -> RingState:
        """An empty ring for rollouts of these shapes."""
        frames, rows = jax.tree.map(
            lambda like: jax.ShapeDtypeStruct((self.length, *like.shape[1:]), like.dtype),
            jax.eval_shape(_stored, rollout),
        )
        return RingState(
            self.storage.create(frames),
            jax.tree.map(jnp.zeros_like, rows),
            head=jnp.int32(0),
            filled=jnp.int32(0),
        )

    def add(self, state: RingState, rollout: Trajectory) -> RingState:
        frames, rows = _stored(rollout)
        times = (state.head + jnp.arange(len(rows.action))) % self.length
        return self.write(state, times, (frames, rows))._replace(
            head=(state.head + len(rows.action)) % self.length,
            filled=jnp.minimum(state.filled + len(rows.action), self.length),
        )

    def write(self, state: RingState, times: Array, contents: tuple[Tree, Trajectory]) -> RingState:
        frames, rows = contents
        return state._replace(
            frames=self.storage.write(state.frames, times, frames),
            rows=jax.tree.map(lambda old, new: old.at[times].set(new), state.rows, rows),
        )

    def read(self, state: RingState, times: Array) -> tuple[Tree, Trajectory]:
        """Whole rows, as `write` takes them."""
        envs = jnp.arange(state.rows.action.shape[1])
        frames = self.storage.read(state.frames, *jnp.meshgrid(times, envs, indexing="ij"))
        return frames, jax.tree.map(lambda field: field[times], state.rows)

    def sample(self, state: RingState, key: Array, count: int, rows: int) -> Trajectory:
        """`count` windows, drawn uniformly from those that do not cross the write head."""
        # Once the ring has wrapped, its oldest rows have lost the earlier frames of their stacks.
        oldest = jnp.where(state.filled == self.length, self.history - 1, 0)
        limits = jnp.array([state.filled - rows + 1 - oldest, state.rows.action.shape[1]])
        offset, envs = jax.random.randint(key, (2, count), 0, limits[:, None])
        return self.windows(state, state.head - state.filled + oldest + offset, envs, rows)

    def windows(self, state: RingState, starts: Array, envs: Array, rows: int) -> Trajectory:
        """[rows, B] from each start and env, with frames stacked as the actor saw them."""
        newest = starts + jnp.arange(rows)[:, None]
        times = (newest[..., None] + jnp.arange(1 - self.frame_stack, 1)) % self.length
        episode = jnp.cumsum(state.rows.timestep.first[times, envs[:, None]], axis=-1)
        # Frames from before the episode's start give way to its first.
        too_early = (episode < episode[..., -1:]).sum(-1, keepdims=True)
        times = jnp.take_along_axis(times, jnp.maximum(jnp.arange(self.frame_stack), too_early), -1)
        read = functools.partial(self.storage.read, state.frames)
        obs = jax.tree_util.Partial(read, times, jnp.broadcast_to(envs[:, None], times.shape))
        window = jax.tree.map(lambda field: field[times[..., -1], envs], state.rows)
        recent = (newest[..., None] + jnp.arange(1 - self.memory_window, 1)) % self.length
        memory = _map_pasts(
            lambda _, stored: stored[recent, envs[:, None]], window.memory, state.rows.memory
        )
        return window._replace(timestep=window.timestep._replace(obs=obs), memory=memory)
