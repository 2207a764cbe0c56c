"""Proximal policy optimisation (Schulman et al., 2017)."""

from typing import Annotated, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
from pydantic import Field

from playfield.agents import returns
from playfield.agents.base import AgentState, Metrics, masked_mean, masked_variance, unroll
from playfield.agents.policy_gradient import PolicyGradient
from playfield.errors import UsageError
from playfield.networks.network import Network, Outputs
from playfield.settings import Count, Fraction, Positive, Weight
from playfield.timestep import Array, Clock, Trajectory, Tree

RATE_ON_IMAGES = 3e-4  # at the usual default, a CNN can unlearn a sparse task


class Minibatch(NamedTuple):
    rows: Trajectory
    advantages: Array


class PPO(PolicyGradient):
    """Proximal policy optimisation: several epochs of clipped steps on each rollout."""

    rollout_length: Count = 128
    learning_rate: Positive = 1e-3
    """The optimiser's step size, at the start. On images it is 0.0003 by default."""
    entropy_weight: Weight = 0.01
    epochs: Annotated[Count, Field(le=1_000)] = 10
    """Passes over each rollout."""
    minibatch_size: Count | None = None
    """Rows in a gradient step: by default 256, or a whole rollout if that is smaller."""
    gae_lambda: Fraction = 0.95
    """Trades the variance of advantages (1) for bias (0)."""
    clip: Positive = 0.2
    """How far the probability ratio may leave 1."""
    clip_schedule: Literal["constant", "linear"] = "constant"
    """Whether the clip range stays, or falls to 0 over the run."""

    def fitted_to(self, network: Network, num_envs: int) -> Self:
        rows, size = num_envs * self.rollout_length, self.rows_per_gradient(network, num_envs)
        if not 2 <= size <= rows:
            raise UsageError(
                f"--agent.minibatch-size is {size}, but must be from 2 to the size of a rollout: "
                f"{rows} rows (--env.num-envs {num_envs} x --agent.rollout-length "
                f"{self.rollout_length})."
            )
        has_rate = "learning_rate" in self.model_fields_set or not network.spec.images
        rate = self.learning_rate if has_rate else RATE_ON_IMAGES
        return self.model_copy(update={"minibatch_size": size, "learning_rate": rate})

    def rows_per_gradient(self, network: Network, num_envs: int) -> int:
        return self.minibatch_size or min(256, num_envs * self.rollout_length)

    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        action = outputs["policy"].sample(key)
        return action, {"log_prob": outputs["policy"].log_prob(action), "value": outputs["value"]}

    def update(
        self, network: Network, state: AgentState, experience: Trajectory, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        """Algorithm 1."""
        values = experience.extras["value"]
        advantages = returns.advantages(experience.timestep, values, self.gamma, self.gae_lambda)
        clip = self.clip * (clock.remaining if self.clip_schedule == "linear" else 1.0)

        def step(state: AgentState, indices: tuple[Array, Array]) -> tuple[AgentState, Metrics]:
            batch = jax.tree.map(lambda field: field[indices], Minibatch(experience, advantages))
            grads, metrics = jax.grad(self.loss, has_aux=True)(state.params, network, batch, clip)
            state, step_metrics = self.descend(state, grads, clock)
            return state, metrics | step_metrics

        state, metrics = jax.lax.scan(step, state, self._shuffled(network, advantages.shape, key))
        return state, jax.tree.map(jnp.mean, metrics)

    def loss(
        self, params: Tree, network: Network, batch: Minibatch, clip: Array
    ) -> tuple[Array, Metrics]:
        """Equations 7 and 9."""
        rows, is_step = batch.rows, ~batch.rows.timestep.last
        outputs = unroll(network, params, rows)
        log_ratio = outputs["policy"].log_prob(rows.action) - rows.extras["log_prob"]
        ratio = jnp.exp(jnp.where(is_step, log_ratio, 0))

        advantages = batch.advantages - masked_mean(batch.advantages, is_step)
        advantages /= jnp.sqrt(masked_variance(batch.advantages, is_step)) + 1e-8
        objective = jnp.minimum(ratio * advantages, ratio.clip(1 - clip, 1 + clip) * advantages)

        targets = rows.extras["value"] + batch.advantages
        loss, metrics = self.total_loss(outputs, objective, targets, is_step)
        return loss, metrics | {
            "policy/kl": masked_mean(ratio - 1 - log_ratio, is_step),
            "policy/clip_fraction": masked_mean(abs(ratio - 1) > clip, is_step),
        }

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
