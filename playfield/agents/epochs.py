"""What PPO and PQN share: several passes over a rollout, in shuffled minibatches."""

from collections.abc import Callable
from typing import Annotated, NamedTuple, Self

import jax
import jax.numpy as jnp
from pydantic import Field

from playfield.agents.base import Agent, AgentState, Metrics, rows_of
from playfield.errors import UsageError
from playfield.networks.network import Network
from playfield.settings import Count
from playfield.timestep import Array, Clock, Trajectory, Tree

Passes = Annotated[Count, Field(le=1_000)]


class Minibatch(NamedTuple):
    rows: Trajectory
    advantages: Array


class Epochs(Agent):
    epochs: Passes = 10
    """Passes over each rollout."""
    minibatch_size: Count | None = None
    """Rows in a gradient step: by default 256, or a whole rollout if that is smaller."""

    def fitted_to(self, network: Network, num_envs: int) -> Self:
        rows, size = num_envs * self.rollout_length, self.rows_per_gradient(network, num_envs)
        if not 2 <= size <= rows:
            raise UsageError(
                f"--agent.minibatch-size is {size}, but must be from 2 to the size of a rollout: "
                f"{rows} rows (--env.num-envs {num_envs} x --agent.rollout-length "
                f"{self.rollout_length})."
            )
        return self.model_copy(update={"minibatch_size": size})

    def rows_per_gradient(self, network: Network, num_envs: int) -> int:
        return self.minibatch_size or min(256, num_envs * self.rollout_length)

    def descend_in_epochs(
        self,
        loss: Callable[[Tree, Minibatch], tuple[Array, Metrics]],
        network: Network,
        state: AgentState,
        rollout: Minibatch,
        key: Array,
        clock: Clock,
    ) -> tuple[AgentState, Metrics]:
        def step(state: AgentState, indices: tuple[Array, Array]) -> tuple[AgentState, Metrics]:
            grads, metrics = jax.grad(loss, has_aux=True)(state.params, rows_of(rollout, indices))
            state, step_metrics = self.descend(state, grads, clock)
            return state, metrics | step_metrics

        order = self._shuffled(network, rollout.advantages.shape, key)
        state, metrics = jax.lax.scan(step, state, order)
        return state, jax.tree.map(jnp.mean, metrics)

    def _shuffled(
        self, network: Network, shape: tuple[int, int], key: Array
    ) -> tuple[Array, Array]:
        """The times and envs of every minibatch of every epoch: [minibatches, rows, sequences]."""
        length, num_envs = shape
        span = length if network.has_memory else 1  # memory needs whole rollouts, in order
        sequences = length * num_envs // span
        minibatches = -(-sequences // max(self.rows_per_gradient(network, num_envs) // span, 1))
        size = -(-sequences // minibatches)

        def epoch(key: Array) -> Array:
            # Where the sizes do not divide, a few sequences are seen twice and none is dropped.
            return jnp.resize(jax.random.permutation(key, sequences), (minibatches, size))

        chosen = jax.vmap(epoch)(jax.random.split(key, self.epochs)).reshape(-1, 1, size)
        return chosen // num_envs + jnp.arange(span)[:, None], chosen % num_envs
