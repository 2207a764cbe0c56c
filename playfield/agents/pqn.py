"""Parallelised Q-network (Gallici et al., 2025): Q(lambda) with no replay and no target network.

LayerNorm, which the presets turn on, keeps it stable.
"""

import flax.linen as nn

from playfield.agents import returns
from playfield.agents.base import AgentState, Metrics, masked_mean, unroll
from playfield.agents.descent import Optimiser
from playfield.agents.epochs import Epochs, Minibatch, Passes
from playfield.agents.epsilon_greedy import EpsilonGreedy
from playfield.networks.distributions import pick
from playfield.networks.heads import QHead
from playfield.networks.network import Network, Outputs
from playfield.settings import Fraction, Weight
from playfield.timestep import Array, Clock, Spec, Trajectory, Tree


class PQN(Epochs, EpsilonGreedy):
    """Parallelised Q-network: a few epochs of regression on each rollout's lambda-returns."""

    optimiser: Optimiser = "radam"
    max_grad_norm: Weight = 10.0
    epochs: Passes = 4
    trace_lambda: Fraction = 0.65
    """Trades the variance of targets (1) for bias (0)."""
    dueling: bool = True
    """Split Q into a state's value and each action's advantage."""

    def heads(self, spec: Spec) -> dict[str, nn.Module]:
        return {"q": QHead(spec.choices[0], self.dueling)}

    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        return super().act(outputs, key, clock)[0], {"value": self.value(outputs)}

    def update(
        self, network: Network, state: AgentState, experience: Trajectory, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        # Peng's Q(lambda) is the lambda-return with the best action's Q as each state's value.
        values = experience.extras["value"]
        advantages = returns.advantages(experience.timestep, values, self.gamma, self.trace_lambda)

        def loss(params: Tree, batch: Minibatch) -> tuple[Array, Metrics]:
            rows, is_step = batch.rows, ~batch.rows.timestep.last
            q = pick(unroll(network, params, rows)["q"], rows.action)
            loss = masked_mean((rows.extras["value"] + batch.advantages - q) ** 2, is_step) / 2
            return loss, {
                "loss/total": loss,
                "loss/value": loss,
                "value/q": masked_mean(q, is_step),
            }

        rollout = Minibatch(experience, advantages)
        state, metrics = self.descend_in_epochs(loss, network, state, rollout, key, clock)
        return state, metrics | {"policy/epsilon": self.epsilon(clock)}
