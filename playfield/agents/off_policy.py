"""What DQN and SAC share: n-step windows from replay, which with memory are sequences.

Sequences are treated as in R2D2 (Kapturowski et al., 2019): they start from the memory that the
actor had, may first burn in, and have one priority each.
"""

from typing import Annotated, Self

import jax
import jax.numpy as jnp
from pydantic import Field

from playfield.agents import returns
from playfield.agents.base import ReplayAgent, masked_mean, remember, rows_of
from playfield.errors import UsageError
from playfield.networks.network import Network, Outputs
from playfield.settings import Count, Whole
from playfield.timestep import Array, Trajectory, Tree

NStep = Annotated[Count, Field(le=100)]
WORST_ERRORS_SHARE = 0.9  # eta: a long sequence's mean would hide its few large errors


class Batch:
    """Windows as [transitions, windows], and the rows that each one bootstraps from."""

    def __init__(self, agent: OffPolicy, network: Network, windows: Trajectory) -> None:
        self._burn_in = rows_of(windows, slice(agent.burn_in)).loaded() if agent.burn_in else None
        rows = rows_of(windows, slice(agent.burn_in, None))
        self.rewards, self.factor, row = returns.n_step(rows.timestep, agent.gamma, agent.n_step)
        self._bootstrap = row, jnp.arange(row.shape[1])
        if network.has_memory:
            rows = self._next = rows.loaded()
        else:  # the rows in between need not even be read
            self._next = rows_of(rows, self._bootstrap).loaded()
        self._now = rows_of(rows, slice(len(row))).loaded()
        self.action, self.is_step = self._now.action, ~self._now.timestep.last

    def now(self, network: Network, params: Tree) -> Outputs:
        return self._unroll(network, params, self._now)

    def next(self, network: Network, params: Tree) -> Outputs:
        outputs = self._unroll(network, params, self._next)
        return rows_of(outputs, self._bootstrap) if network.has_memory else outputs

    def mean(self, losses: Array) -> Array:
        """Over the steps, with the weights that correct for priorities."""
        weights = self._now.extras.get("weight")
        return masked_mean(losses if weights is None else losses * weights[0], self.is_step)

    def priority(self, errors: Array) -> Array:
        errors = jnp.where(self.is_step, errors, 0)
        mean = errors.sum(0) / jnp.maximum(self.is_step.sum(0), 1)
        return WORST_ERRORS_SHARE * errors.max(0) + (1 - WORST_ERRORS_SHARE) * mean

    def _unroll(self, network: Network, params: Tree, rows: Trajectory) -> Outputs:
        memory = None
        if self._burn_in is not None:
            memory = jax.lax.stop_gradient(remember(network, params, self._burn_in)[0])
        return remember(network, params, rows, memory)[1]


class OffPolicy(ReplayAgent):
    batch_size: Count = 128
    """Transitions in an update."""
    n_step: NStep = 3
    """Rewards summed before bootstrapping."""
    sequence_length: Count = 16
    """With memory, a batch is made of sequences of this many transitions."""
    burn_in: Whole = 0
    """With memory, steps before each sequence that only bring the stored memory up to date."""

    def fitted_to(self, network: Network, num_envs: int) -> Self:
        if self.burn_in and not network.has_memory:
            raise UsageError(
                f"--agent.burn-in {self.burn_in} warms up a memory, and the network has none. "
                "Choose a --network.memory, or --agent.burn-in 0."
            )
        if network.has_memory and self.batch_size % self.sequence_length:
            raise UsageError(
                f"with memory, --agent.batch-size ({self.batch_size}) must be a multiple of "
                f"--agent.sequence-length ({self.sequence_length})."
            )
        return self

    def batch_shape(self, network: Network) -> tuple[int, int]:
        transitions = self.sequence_length if network.has_memory else 1
        return self.burn_in + transitions + self.n_step, self.batch_size // transitions

    def priority_stride(self, network: Network) -> int | None:
        """Sequences overlap by half."""
        return -(-self.sequence_length // 2) if network.has_memory else None
