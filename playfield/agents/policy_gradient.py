"""What the policy-gradient agents share: a sampled policy, a critic and the terms of the loss."""

import flax.linen as nn
import jax.numpy as jnp

from playfield.agents.base import Agent, Metrics, masked_mean, masked_variance
from playfield.networks.distributions import Categorical
from playfield.networks.heads import PolicyHead, ValueHead
from playfield.networks.network import Outputs
from playfield.settings import Weight
from playfield.timestep import Array, Clock, Spec


class PolicyGradient(Agent):
    entropy_weight: Weight = 0.0
    """The bonus for an uncertain policy."""
    value_weight: Weight = 0.5
    """The weight of the critic's mean squared error."""

    def heads(self, spec: Spec) -> dict[str, nn.Module]:
        return {"policy": PolicyHead(spec), "value": ValueHead()}

    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        return outputs["policy"].sample(key), {}

    def greedy(self, outputs: Outputs) -> Array:
        return outputs["policy"].mode()

    def value(self, outputs: Outputs) -> Array | None:
        return outputs.get("value")

    def preferences(self, outputs: Outputs) -> Array | None:
        policy = outputs["policy"]
        return jnp.exp(policy.log_probs) if isinstance(policy, Categorical) else None

    def total_loss(
        self, outputs: Outputs, objective: Array, returns: Array, is_step: Array, bonus: Array = 1.0
    ) -> tuple[Array, Metrics]:
        """Raises each step's `objective` and entropy, and fits the critic to its `returns`.

        `bonus` is the share of the entropy's weight that applies now.
        """
        policy_loss = -masked_mean(objective, is_step)
        entropy = masked_mean(outputs["policy"].entropy(), is_step)
        loss = policy_loss - bonus * self.entropy_weight * entropy
        metrics = {"loss/policy": policy_loss, "policy/entropy": entropy}
        if "value" in outputs:
            errors = returns - outputs["value"]
            value_loss = masked_mean(errors**2, is_step)
            loss += self.value_weight * value_loss
            unexplained = masked_variance(errors, is_step) / (
                masked_variance(returns, is_step) + 1e-8
            )
            metrics |= {
                "loss/value": value_loss,
                "value/mean": masked_mean(outputs["value"], is_step),
                # The floor keeps one batch of near-equal returns from flattening the whole chart.
                "value/explained_variance": jnp.maximum(1 - unexplained, -1),
            }
        return loss, metrics | {"loss/total": loss}


class OnPolicy(PolicyGradient):
    def idle(self) -> dict[str, str]:
        return super().idle() | {"lag": "an agent that corrects for older weights, such as impala"}
