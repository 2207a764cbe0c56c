"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018b)."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from playfield.agents.base import AgentState, Metrics, masked_mean
from playfield.agents.off_policy import Batch, NStep, OffPolicy
from playfield.errors import UsageError
from playfield.networks.heads import SquashedPolicyHead, TwinCriticHead
from playfield.networks.network import Network, Outputs
from playfield.networks.settings import Width
from playfield.settings import Count, Positive, Share, Weight
from playfield.timestep import Array, Clock, Spec, Trajectory, Tree


class SAC(OffPolicy):
    """Soft actor-critic: learns continuous actions from replay, with a bonus for entropy."""

    rollout_length: Count = 1
    update_every: Count = 1
    n_step: NStep = 1
    max_grad_norm: Weight = 0.0
    critic_width: Width = 64
    """Units in each critic's two layers, which take the torso's features and the action."""
    target_rate: Share = 0.005
    """How far the target critics move towards the critics in each update."""
    temperature: Positive = 0.1
    """The weight of entropy, at the start."""
    target_entropy: float = -1.0
    """The temperature is learned so that each continuous value has this entropy."""

    def check_actions(self, spec: Spec) -> None:
        if spec.choices or not spec.is_bounded:
            kind = "discrete" if spec.choices else "unbounded"
            raise UsageError(
                f"sac needs continuous actions with bounds, and this env has {kind} ones. Use ppo."
            )

    def heads(self, spec: Spec) -> dict[str, nn.Module]:
        return {
            "policy": SquashedPolicyHead(spec.amounts),
            "critic": TwinCriticHead(spec.amounts, self.critic_width),
        }

    def init(self, network: Network, key: Array) -> AgentState:
        params = {"log_temperature": jnp.float32(math.log(self.temperature))} | network.init(key)
        return AgentState(params, self._optimiser().init(params), jax.tree.map(jnp.copy, params))

    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        action, _ = outputs["policy"].sample_with_log_prob(key)
        uniform = jax.random.uniform(key, action.shape, minval=-1)
        return jnp.where(self.is_warming_up(clock), uniform, action), {}

    def greedy(self, outputs: Outputs) -> Array:
        return outputs["policy"].mode()

    def value(self, outputs: Outputs) -> Array:
        return outputs["critic"](self.greedy(outputs)).min(-1)

    def update(
        self, network: Network, state: AgentState, experience: Trajectory, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        """Algorithm 1, with its three gradient steps taken as one."""
        batch = Batch(self, network, experience)
        loss_key, target_key = jax.random.split(key)
        targets = self.targets(network, state, batch, target_key)
        gradient = jax.grad(self.loss, has_aux=True)
        grads, metrics = gradient(state.params, network, batch, targets, loss_key)
        state, step_metrics = self.descend(state, grads, clock)
        slow = optax.incremental_update(state.params, state.extra, self.target_rate)
        return state._replace(extra=slow), metrics | step_metrics

    def targets(self, network: Network, state: AgentState, batch: Batch, key: Array) -> Array:
        """Equations 3 and 5."""
        action, log_prob = batch.next(network, state.params)["policy"].sample_with_log_prob(key)
        q = batch.next(network, state.extra)["critic"](action).min(-1)
        return batch.rewards + batch.factor * (
            q - jnp.exp(state.params["log_temperature"]) * log_prob
        )

    def loss(
        self, params: Tree, network: Network, batch: Batch, targets: Array, key: Array
    ) -> tuple[Array, Metrics]:
        outputs, fixed = batch.now(network, params), jax.lax.stop_gradient(params)
        q = outputs["critic"](batch.action)
        errors = q - targets[..., None]
        critic_loss = batch.mean((errors**2).sum(-1) / 2)  # equation 5

        temperature = jnp.exp(fixed["log_temperature"])
        action, log_prob = outputs["policy"].sample_with_log_prob(key)
        worth = batch.now(network, fixed)["critic"](action).min(-1)
        policy_loss = batch.mean(temperature * log_prob - worth)  # equation 9

        entropy = -masked_mean(jax.lax.stop_gradient(log_prob), batch.is_step)
        surplus = entropy - self.target_entropy * action.shape[-1]
        loss = critic_loss + policy_loss
        return loss + params["log_temperature"] * surplus, {  # equation 18
            "loss/total": loss,
            "loss/value": critic_loss,
            "loss/policy": policy_loss,
            "policy/entropy": entropy,
            "policy/temperature": temperature,
            "value/q": masked_mean(q.mean(-1), batch.is_step),
            "priority": batch.priority(abs(errors).mean(-1)),
        }
