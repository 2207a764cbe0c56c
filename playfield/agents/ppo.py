"""Proximal policy optimisation (Schulman et al., 2017)."""

from typing import Literal, Self

import jax.numpy as jnp

from playfield.agents import returns
from playfield.agents.base import AgentState, Metrics, masked_mean, masked_variance, unroll
from playfield.agents.descent import share_left
from playfield.agents.epochs import Epochs, Minibatch, Passes
from playfield.agents.policy_gradient import PolicyGradient
from playfield.networks.network import Network, Outputs
from playfield.settings import Count, Fraction, Positive, Weight
from playfield.timestep import Array, Clock, Trajectory, Tree

# At the usual defaults, a CNN or a memory can unlearn a task in one update.
GENTLE_RATE, GENTLE_EPOCHS = 3e-4, 4


class PPO(Epochs, PolicyGradient):
    """Proximal policy optimisation: several epochs of clipped steps on each rollout."""

    rollout_length: Count = 128
    learning_rate: Positive = 1e-3
    """The optimiser's step size, before the schedule. With images or memory, 0.0003."""
    epochs: Passes = 10
    """Passes over each rollout. With memory, 4."""
    entropy_weight: Weight = 0.01
    gae_lambda: Fraction = 0.95
    """Trades the variance of advantages (1) for bias (0)."""
    clip: Positive = 0.2
    """How far the probability ratio may leave 1."""
    clip_schedule: Literal["constant", "linear"] = "constant"
    """Whether the clip range stays, or falls to 0 over the run."""
    entropy_schedule: Literal["constant", "linear"] = "constant"
    """Whether the entropy's weight stays, or falls to 0 over the run."""

    def fitted_to(self, network: Network, num_envs: int) -> Self:
        gentler: dict[str, float] = {}
        if network.spec.images or network.has_memory:
            gentler["learning_rate"] = GENTLE_RATE
        if network.has_memory:
            gentler["epochs"] = GENTLE_EPOCHS
        unset = {key: gentler[key] for key in gentler.keys() - self.model_fields_set}
        return super().fitted_to(network, num_envs).model_copy(update=unset)

    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        action = outputs["policy"].sample(key)
        return action, {"log_prob": outputs["policy"].log_prob(action), "value": outputs["value"]}

    def update(
        self, network: Network, state: AgentState, experience: Trajectory, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        """Algorithm 1."""
        values = experience.extras["value"]
        advantages = returns.advantages(experience.timestep, values, self.gamma, self.gae_lambda)

        def loss(params: Tree, batch: Minibatch) -> tuple[Array, Metrics]:
            return self.loss(params, network, batch, clock)

        rollout = Minibatch(experience, advantages)
        return self.descend_in_epochs(loss, network, state, rollout, key, clock)

    def loss(
        self, params: Tree, network: Network, batch: Minibatch, clock: Clock
    ) -> tuple[Array, Metrics]:
        """Equations 7 and 9."""
        clip = self.clip * share_left(self.clip_schedule, clock)
        bonus = share_left(self.entropy_schedule, clock)
        rows, is_step = batch.rows, ~batch.rows.timestep.last
        outputs = unroll(network, params, rows)
        log_ratio = outputs["policy"].log_prob(rows.action) - rows.extras["log_prob"]
        ratio = jnp.exp(jnp.where(is_step, log_ratio, 0))

        advantages = batch.advantages - masked_mean(batch.advantages, is_step)
        advantages /= jnp.sqrt(masked_variance(batch.advantages, is_step)) + 1e-8
        objective = jnp.minimum(ratio * advantages, ratio.clip(1 - clip, 1 + clip) * advantages)

        targets = rows.extras["value"] + batch.advantages
        loss, metrics = self.total_loss(outputs, objective, targets, is_step, bonus)
        return loss, metrics | {
            "policy/kl": masked_mean(ratio - 1 - log_ratio, is_step),
            "policy/clip_fraction": masked_mean(abs(ratio - 1) > clip, is_step),
        }
