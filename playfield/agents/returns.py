"""Return estimators: the one place that interprets the end of an episode.

Arrays are time-major. `timestep` and `values` have T + 1 rows. The reward and discount of the
action in row t are in row t + 1. Results for a `last` row mean nothing, and losses mask them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from playfield.timestep import Array, TimeStep


def _backwards(offsets: Array, factors: Array, final: Array) -> Array:
    """x[t] = offsets[t] + factors[t] * x[t + 1], from x[T] = final."""

    def step(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        now = row[0] + row[1] * later
        return now, now

    return jax.lax.scan(step, final, (offsets, factors), reverse=True)[1]


def advantages(
    timestep: TimeStep, values: Array, gamma: float, lam: Array, weight: Array = 1.0
) -> Array:
    """[T, B] generalised advantage estimates (Schulman et al., 2016, equation 16)."""
    discounts = gamma * timestep.discount[1:]
    errors = weight * (timestep.reward[1:] + discounts * values[1:] - values[:-1])
    # A zero in each final row keeps the next episode out of this one.
    is_step = ~timestep.last[:-1]
    return _backwards(errors * is_step, lam * discounts * is_step, jnp.zeros_like(values[-1]))


def v_trace(
    timestep: TimeStep, values: Array, rho: Array, c: Array, gamma: float
) -> tuple[Array, Array]:
    """[T, B] value targets and advantages (Espeholt et al., 2018, equation 1 and section 4.2).

    `rho` and `c` are the clipped importance weights of each action.
    """
    corrections = advantages(timestep, values, gamma, c, rho)
    targets = values + jnp.concatenate([corrections, jnp.zeros_like(values[-1:])])
    q = timestep.reward[1:] + gamma * timestep.discount[1:] * targets[1:]
    return targets[:-1], rho * (q - values[:-1])


def discounted_returns(timestep: TimeStep, values: Array, gamma: float, later: Array) -> Array:
    """[T, B] Monte Carlo returns, given the return `later` from row T.

    `values` only stand in for what a time limit cut off.
    """
    ended = timestep.last[:-1]
    return _backwards(
        jnp.where(ended, values[:-1], timestep.reward[1:]),
        jnp.where(ended, 0, gamma * timestep.discount[1:]),
        jnp.where(timestep.last[-1], values[-1], later),
    )


class NStep(NamedTuple):
    """The target for row t is rewards[t] + factor[t] * value[row[t]]."""

    rewards: Array
    factor: Array
    row: Array


def n_step(timestep: TimeStep, gamma: float, n: int) -> NStep:
    """[T + 1 - n, B] n-step sums, which stop early at an episode's final row."""
    count = len(timestep.reward) - n
    running = ~timestep.last[:count]
    rewards, factor = jnp.zeros(running.shape), jnp.ones(running.shape)
    row = jnp.broadcast_to(jnp.arange(count)[:, None], running.shape)
    for ahead in range(1, n + 1):
        rows = slice(ahead, ahead + count)
        rewards += running * factor * timestep.reward[rows]
        factor *= jnp.where(running, gamma * timestep.discount[rows], 1)
        row += running
        running &= ~timestep.last[rows]
    return NStep(rewards, factor, row)
