"""IMPALA (Espeholt et al., 2018): actor-critic that corrects for actors with older weights."""

import jax
import jax.numpy as jnp

from playfield.agents import returns
from playfield.agents.base import AgentState, Lag, Metrics, masked_mean, rows_of, unroll
from playfield.agents.policy_gradient import PolicyGradient
from playfield.networks.network import Network, Outputs
from playfield.settings import Count, Fraction, Positive
from playfield.timestep import Array, Clock, Trajectory, Tree


class IMPALA(PolicyGradient):
    """IMPALA: one gradient step on each rollout, with V-trace targets."""

    rollout_length: Count = 20
    lag: Lag = 1
    trace_lambda: Fraction = 1.0
    """Trades the variance of targets (1) for bias (0)."""
    max_rho: Positive = 1.0
    """The largest importance weight on an error."""
    max_c: Positive = 1.0
    """The largest importance weight on the trace."""

    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        action = outputs["policy"].sample(key)
        return action, {"log_prob": outputs["policy"].log_prob(action)}

    def update(
        self, network: Network, state: AgentState, experience: Trajectory, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        grads, metrics = jax.grad(self.loss, has_aux=True)(state.params, network, experience)
        state, step_metrics = self.descend(state, grads, clock)
        return state, metrics | step_metrics

    def loss(self, params: Tree, network: Network, rollout: Trajectory) -> tuple[Array, Metrics]:
        """Section 4.2."""
        outputs = unroll(network, params, rollout)
        values, outputs = jax.lax.stop_gradient(outputs["value"]), rows_of(outputs, slice(-1))
        log_prob = outputs["policy"].log_prob(rollout.action[:-1])
        ratio = jnp.exp(jax.lax.stop_gradient(log_prob) - rollout.extras["log_prob"][:-1])
        rho, c = ratio.clip(max=self.max_rho), self.trace_lambda * ratio.clip(max=self.max_c)
        targets, advantages = returns.v_trace(rollout.timestep, values, rho, c, self.gamma)
        loss, metrics = self.total_loss(outputs, log_prob * advantages, targets, rollout.is_step)
        return loss, metrics | {"policy/rho": masked_mean(rho, rollout.is_step)}
