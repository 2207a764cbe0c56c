"""An agent of your own: playfield train examples/custom_agent.py:Sarsa CartPole-v1"""

import flax.linen as nn
import jax

from playfield import UsageError
from playfield.agents import returns
from playfield.agents.base import Agent, AgentState, Metrics, masked_mean, unroll
from playfield.networks.distributions import pick
from playfield.networks.heads import QHead
from playfield.networks.network import Network, Outputs
from playfield.timestep import Array, Clock, Spec, Trajectory, Tree


class Sarsa(Agent):
    """Sarsa(lambda) in its forward view, with softmax exploration."""

    rollout_length: int = 8
    trace: float = 0.8
    """Lambda. Each field is a setting, and this one is --agent.trace."""
    temperature: float = 0.1
    """How freely actions that look worse are tried."""

    def check_actions(self, spec: Spec) -> None:
        if not spec.is_one_choice:
            raise UsageError("Sarsa needs one Discrete action. Use ppo.")

    def heads(self, spec: Spec) -> dict[str, nn.Module]:
        return {"q": QHead(spec.choices[0], dueling=True)}

    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        action = jax.random.categorical(key, outputs["q"] / self.temperature)
        return action, {"q": pick(outputs["q"], action)}

    def greedy(self, outputs: Outputs) -> Array:
        return outputs["q"].argmax(-1)

    def value(self, outputs: Outputs) -> Array:
        return outputs["q"].max(-1)

    def update(
        self, network: Network, state: AgentState, experience: Trajectory, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        acted = experience.extras["q"]
        errors = returns.advantages(experience.timestep, acted, self.gamma, self.trace)

        def loss(params: Tree) -> Array:
            q = pick(unroll(network, params, experience)["q"], experience.action)
            return masked_mean((acted[:-1] + errors - q[:-1]) ** 2, experience.is_step)

        value, grads = jax.value_and_grad(loss)(state.params)
        state, metrics = self.descend(state, grads, clock)
        return state, metrics | {"loss/total": value}
