"""Deep Q-learning (Mnih et al., 2015), with its later improvements as settings that combine."""

from typing import Annotated, Literal, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from pydantic import Field

from playfield.agents import values
from playfield.agents.base import AgentState, Metrics, masked_mean
from playfield.agents.epsilon_greedy import EpsilonGreedy
from playfield.agents.off_policy import Batch, OffPolicy
from playfield.agents.values import Atoms
from playfield.errors import UsageError
from playfield.networks.distributions import pick
from playfield.networks.heads import ILLEGAL_LOGIT, only_legal
from playfield.networks.network import Network, Outputs
from playfield.settings import Count, Fraction, Positive, Weight
from playfield.timestep import Array, Clock, Spec, Trajectory, Tree

Distribution = Literal["none", "categorical", "quantile", "implicit"]
AtomCount = Annotated[Count, Field(ge=2, le=1_000)]
LOWEST_BONUS = -1.0  # l_0 of Vieillard et al. (2020)
SLOPE = 1e-3  # epsilon of Pohlen et al. (2018)


class Target(NamedTuple):
    params: Tree
    age: Array  # steps since a copy was due


class DQN(OffPolicy, EpsilonGreedy):
    """Deep Q-learning from replay."""

    rollout_length: Count = 8
    learning_rate: Positive = 5e-4
    max_grad_norm: Weight = 10.0
    target_period: Count = 250
    """Steps between copies to the target network."""
    double: bool = True
    """Choose the next action with the online network, and value it with the target."""
    dueling: bool = True
    """Split Q into a state's value and each action's advantage."""
    noisy: bool = False
    """Explore by learned noise on the dense layers' weights, besides any epsilon."""
    distribution: Distribution = "none"
    """Learn the distribution of returns, as C51, QR-DQN or IQN does."""
    atoms: AtomCount = 51
    """Categories or quantiles in that distribution."""
    lowest_value: float = -10.0
    """Where the categories start, in scaled or clipped rewards."""
    highest_value: float = 10.0
    """Where they end."""
    kappa: Positive = 1.0
    """The error beyond which the quantiles' loss is linear."""
    munchausen: Fraction = 0.0
    """The share of the log-policy that is added to the reward; 0 is off, and 0.9 is usual."""
    temperature: Positive = 0.03
    """Of the softmax policy in Munchausen targets."""
    rescale_values: bool = False
    """Learn roughly the square root of values, so that rewards need no clipping."""

    def idle(self) -> dict[str, str]:
        idle = super().idle()
        if self.distribution == "none":
            idle["atoms"] = "an --agent.distribution"
        if self.distribution != "categorical":
            idle |= dict.fromkeys(
                ["lowest_value", "highest_value"], "--agent.distribution categorical"
            )
        if self.distribution in ("none", "categorical"):
            idle["kappa"] = "--agent.distribution quantile or implicit"
        return idle if self.munchausen else idle | {"temperature": "--agent.munchausen"}

    def fitted_to(self, network: Network, num_envs: int) -> Self:
        if self.lowest_value >= self.highest_value:
            raise UsageError("--agent.lowest-value must be below --agent.highest-value.")
        if not (self.noisy or self.epsilon_start or self.epsilon_end):
            raise UsageError(
                "with no noise and no epsilon, nothing would explore. Add --agent.noisy, or "
                "--agent.epsilon-start 1 --agent.epsilon-end 0.02."
            )
        return super().fitted_to(network, num_envs)

    def heads(self, spec: Spec) -> dict[str, nn.Module]:
        return {"q": self._head(spec.choices[0])}

    def init(self, network: Network, key: Array) -> AgentState:
        state = super().init(network, key)
        return state._replace(extra=Target(jax.tree.map(jnp.copy, state.params), jnp.int32(0)))

    def epsilon(self, clock: Clock) -> Array:
        return jnp.where(self.is_warming_up(clock), 1.0, super().epsilon(clock))

    def q(self, outputs: Outputs) -> Array:
        atoms, legal = outputs["q"]
        return only_legal(self._mean(atoms), legal)

    def update(
        self, network: Network, state: AgentState, experience: Trajectory, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        batch = Batch(self, network, experience)
        loss_key, target_key = jax.random.split(key)
        targets = self.targets(network, state, batch, target_key)

        def loss(params: Tree) -> tuple[Array, Metrics]:
            atoms = batch.now(network.sampling(loss_key), params)["q"].atoms
            actions = atoms.values.shape[-2]
            guess = atoms.under(jax.nn.one_hot(batch.action, actions))
            losses, errors = self._head(actions).loss(guess, targets)
            loss = batch.mean(losses)
            return loss, {
                "loss/total": loss,
                "loss/value": loss,
                "value/q": masked_mean(self._mean(guess), batch.is_step),
                "priority": batch.priority(errors),
            }

        grads, metrics = jax.grad(loss, has_aux=True)(state.params)
        state, step_metrics = self.descend(state, grads, clock)

        # Each update stands for `update_every` steps, however many envs took them.
        age = state.extra.age + self.update_every
        copied = jax.lax.cond(
            age >= self.target_period, lambda: state.params, lambda: state.extra.params
        )
        state = state._replace(extra=Target(copied, age % self.target_period))
        return state, metrics | step_metrics | {"policy/epsilon": self.epsilon(clock)}

    def targets(self, network: Network, state: AgentState, batch: Batch, key: Array) -> Atoms:
        target, online = map(network.sampling, jax.random.split(key))
        later = batch.next(target, state.extra.params)
        chooser = state.params if self.double else state.extra.params
        # Choosing by the very fractions that then give the value would favour lucky draws.
        is_apart = self.double or self.distribution == "implicit"
        q = self.q(batch.next(online, chooser) if is_apart else later)
        rewards, entropy = batch.rewards, jnp.zeros_like(batch.rewards)
        if self.munchausen:  # Vieillard et al. (2020), equation 2
            log_policy = self._log_policy(q)
            policy = jnp.exp(log_policy)
            entropy = -self.temperature * (policy * log_policy).sum(-1)
            taken = pick(
                self._log_policy(self.q(batch.now(target, state.extra.params))), batch.action
            )
            rewards += self.munchausen * jnp.maximum(self.temperature * taken, LOWEST_BONUS)
        else:
            policy = jax.nn.one_hot(q.argmax(-1), q.shape[-1])
        atoms = later["q"].atoms
        atoms = atoms._replace(values=self._expanded(atoms.values)).under(policy)
        returns = rewards[..., None] + batch.factor[..., None] * (atoms.values + entropy[..., None])
        return Atoms(self._squashed(returns), atoms.weights)

    def _head(self, actions: int) -> values.AtomHead:
        shared = actions, self.atoms, self.dueling, self.noisy
        if self.distribution == "none":
            return values.Scalar(*shared)
        if self.distribution == "categorical":
            return values.Categorical(*shared, self.lowest_value, self.highest_value)
        kind = values.Quantile if self.distribution == "quantile" else values.Implicit
        return kind(*shared, self.kappa)

    def _mean(self, atoms: Atoms) -> Array:
        return (atoms.weights * self._expanded(atoms.values)).sum(-1)

    def _log_policy(self, q: Array) -> Array:
        return nn.log_softmax(jnp.maximum(q / self.temperature, ILLEGAL_LOGIT))

    def _squashed(self, value: Array) -> Array:
        """h of Pohlen et al. (2018). Like its inverse, it is arranged not to cancel in float32."""
        if not self.rescale_values:
            return value
        return value / (jnp.sqrt(abs(value) + 1) + 1) + SLOPE * value

    def _expanded(self, value: Array) -> Array:
        if not self.rescale_values:
            return value
        linear = 1 + 2 * SLOPE
        root = 2 * value / (jnp.sqrt(linear**2 + 4 * SLOPE * abs(value)) + linear)
        return root * (abs(root) + 2)
