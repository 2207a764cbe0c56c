"""Advantage actor-critic: the synchronous form of Mnih et al. (2016), algorithm S3."""

import jax
import jax.numpy as jnp

from playfield.agents import returns
from playfield.agents.base import AgentState, Metrics, unroll
from playfield.agents.policy_gradient import OnPolicy
from playfield.networks.network import Network
from playfield.settings import Count, Fraction
from playfield.timestep import Array, Clock, Trajectory, Tree


class A2C(OnPolicy):
    """Advantage actor-critic: one gradient step on each short rollout."""

    rollout_length: Count = 16
    gae_lambda: Fraction = 1.0
    """1 gives the paper's n-step returns; less trades variance for bias."""

    def update(
        self, network: Network, state: AgentState, experience: Trajectory, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        final_value = unroll(network, state.params, experience, slice(-1, None))["value"]

        def loss(params: Tree) -> tuple[Array, Metrics]:
            outputs = unroll(network, params, experience, slice(-1))
            values = jax.lax.stop_gradient(jnp.concatenate([outputs["value"], final_value]))
            advantages = returns.advantages(
                experience.timestep, values, self.gamma, self.gae_lambda
            )
            objective = outputs["policy"].log_prob(experience.action[:-1]) * advantages
            return self.total_loss(outputs, objective, values[:-1] + advantages, experience.is_step)

        grads, metrics = jax.grad(loss, has_aux=True)(state.params)
        state, step_metrics = self.descend(state, grads, clock)
        return state, metrics | step_metrics
