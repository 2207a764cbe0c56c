"""Deep Q-learning (Mnih et al., 2015).

With double Q-learning (van Hasselt et al., 2016), a dueling head (Wang et al., 2016) and n-step
targets as settings. With memory it learns from sequences that start from the memory that the
actor had (Kapturowski et al., 2019).
"""

from typing import Annotated, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from pydantic import Field

from playfield.agents import returns
from playfield.agents.base import AgentState, Metrics, ReplayAgent, masked_mean, unroll
from playfield.errors import UsageError
from playfield.networks.distributions import pick
from playfield.networks.heads import QHead
from playfield.networks.network import Network, Outputs
from playfield.settings import Count, Fraction, Positive, Weight
from playfield.timestep import Array, Clock, Spec, Trajectory, Tree


class Target(NamedTuple):
    params: Tree
    age: Array  # steps since a copy was due


class DQN(ReplayAgent):
    """Deep Q-learning from replay, with double, dueling and n-step as settings."""

    rollout_length: Count = 8
    learning_rate: Positive = 5e-4
    max_grad_norm: Weight = 10.0
    batch_size: Count = 128
    """Transitions in an update."""
    sequence_length: Count = 16
    """With memory, a batch is made of sequences of this many transitions."""
    target_period: Count = 250
    """Steps between copies to the target network."""
    n_step: Annotated[Count, Field(le=100)] = 3
    """Rewards summed before bootstrapping."""
    double: bool = True
    """Choose the next action with the online network, and value it with the target."""
    dueling: bool = True
    """Split Q into a state's value and each action's advantage."""
    epsilon_start: Fraction = 1.0
    """The chance of a random action at the start."""
    epsilon_end: Fraction = 0.02
    """The chance of a random action once it has fallen."""
    epsilon_fraction: Annotated[Positive, Field(le=1)] = 0.2
    """The share of the run over which it falls."""

    def check_actions(self, spec: Spec) -> None:
        if not spec.is_one_choice:
            kind = "continuous" if spec.amounts else f"{len(spec.choices)} choices at once"
            raise UsageError(
                f"dqn needs one Discrete action, and this env's are {kind}. Use ppo, a2c or "
                "reinforce."
            )

    def fitted_to(self, network: Network, num_envs: int) -> Self:
        if network.has_memory and self.batch_size % self.sequence_length:
            raise UsageError(
                f"with memory, --agent.batch-size ({self.batch_size}) must be a multiple of "
                f"--agent.sequence-length ({self.sequence_length})."
            )
        return self

    def heads(self, spec: Spec) -> dict[str, nn.Module]:
        return {"q": QHead(spec.choices[0], self.dueling)}

    def batch_shape(self, network: Network) -> tuple[int, int]:
        transitions = self.sequence_length if network.has_memory else 1
        return transitions + self.n_step, self.batch_size // transitions

    def init(self, network: Network, key: Array) -> AgentState:
        state = super().init(network, key)
        return state._replace(extra=Target(jax.tree.map(jnp.copy, state.params), jnp.int32(0)))

    def epsilon(self, clock: Clock) -> Array:
        fallen = jnp.minimum((1 - clock.remaining) / self.epsilon_fraction, 1)
        epsilon = self.epsilon_start + fallen * (self.epsilon_end - self.epsilon_start)
        return jnp.where(clock.steps < float(self.learning_starts), 1.0, epsilon)

    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        legal_so_far = jnp.cumsum(outputs["q"] != -jnp.inf, -1)
        coin, die = jax.random.uniform(key, (2, len(legal_so_far)))
        skipped = jnp.minimum(die * legal_so_far[:, -1], legal_so_far[:, -1] - 1)
        random_action = (legal_so_far > skipped[:, None]).argmax(-1)
        return jnp.where(coin < self.epsilon(clock), random_action, self.greedy(outputs)), {}

    def greedy(self, outputs: Outputs) -> Array:
        return outputs["q"].argmax(-1)

    def value(self, outputs: Outputs) -> Array:
        return outputs["q"].max(-1)

    def update(
        self, network: Network, state: AgentState, experience: Trajectory, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        targets = self.targets(network, state, experience)
        rows = slice(len(targets))
        is_step = experience.is_step[rows]

        def loss(params: Tree) -> tuple[Array, Metrics]:
            q = pick(unroll(network, params, experience, rows)["q"], experience.action[rows])
            loss = masked_mean(optax.huber_loss(q, targets), is_step)
            return loss, {
                "loss/total": loss,
                "loss/value": loss,
                "value/q": masked_mean(q, is_step),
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

    def targets(self, network: Network, state: AgentState, batch: Trajectory) -> Array:
        rewards, factor, row = returns.n_step(batch.timestep, self.gamma, self.n_step)
        at_bootstrap = (row, jnp.arange(row.shape[1]))

        def next_q(params: Tree) -> Array:
            if network.has_memory:
                return unroll(network, params, batch)["q"][at_bootstrap]
            # Without memory, the rows in between need not pass through the network.
            picked = jax.tree.map(lambda field: field[at_bootstrap], batch)
            return unroll(network, params, picked)["q"]

        target_q = next_q(state.extra.params)
        best = (next_q(state.params) if self.double else target_q).argmax(-1)
        return rewards + factor * pick(target_q, best)
