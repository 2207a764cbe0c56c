"""Proportional prioritised replay (Schaul et al., 2016, algorithm 1), over a ring's windows."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp

from playfield.replay import sum_tree
from playfield.replay.ring import Ring, RingState
from playfield.timestep import Array, Clock, Trajectory

SMALLEST = 1e-6  # so that every window can be drawn again


class PriorityState(NamedTuple):
    tree: sum_tree.SumTree  # priority ** alpha, for the window that starts at each (time, env)
    largest: Array  # the priority that a new window gets


@dataclass(frozen=True)
class Priorities:
    ring: Ring
    rows: int  # in a window
    stride: int | None  # rows between the starts of sequences; None for lone transitions
    alpha: float
    beta: float

    def init(self, num_envs: int) -> PriorityState:
        return PriorityState(sum_tree.empty(self.ring.length * num_envs), jnp.float32(1))

    def added(self, state: PriorityState, stored: RingState, count: int) -> PriorityState:
        """Opens the windows that `count` new rows complete, and closes those that they spoil."""
        length, spoilt = self.ring.length, self.ring.history - 1
        ages = jnp.arange(-spoilt, count + self.rows - 1) % length
        times = (stored.head - 1 - ages) % length
        is_whole = (ages >= self.rows - 1) & (ages < jnp.minimum(stored.filled, length - spoilt))
        last = stored.rows.timestep.last[times]
        # A lone transition cannot start at an episode's final row.
        is_open = (is_whole & (times % (self.stride or 1) == 0))[:, None] & (
            ~last | bool(self.stride)
        )
        places = times[:, None] * last.shape[1] + jnp.arange(last.shape[1])
        weights = is_open * state.largest**self.alpha
        return state._replace(tree=sum_tree.updated(state.tree, places.ravel(), weights.ravel()))

    def sample(
        self, state: PriorityState, stored: RingState, key: Array, count: int, clock: Clock
    ) -> tuple[Trajectory, Array]:
        """Windows with their importance weights as the extra "weight", and where they are from."""
        places, drawn = sum_tree.draw(state.tree, key, count)
        beta = 1 - (1 - self.beta) * clock.remaining
        weights = jnp.where(drawn > 0, (drawn.min() / drawn) ** beta, 0)
        batch = self.ring.windows(
            stored, *jnp.divmod(places, stored.rows.action.shape[1]), self.rows
        )
        extras = {"weight": jnp.broadcast_to(weights, batch.timestep.last.shape)}
        return batch._replace(extras=extras), places

    def revised(
        self, state: PriorityState, batch: Trajectory, places: Array, priorities: Array
    ) -> PriorityState:
        # A ring in which no window is open yet gives weights of 0, and must stay as it is.
        priorities = jnp.maximum(priorities, SMALLEST)
        weights = jnp.where(batch.extras["weight"][0] > 0, priorities**self.alpha, 0)
        largest = jnp.maximum(state.largest, priorities.max())
        return PriorityState(sum_tree.updated(state.tree, places, weights), largest)
