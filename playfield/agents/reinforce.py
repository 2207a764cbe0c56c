"""REINFORCE (Williams, 1992), as in Sutton and Barto (2018), sections 13.3 and 13.4."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from playfield.agents.base import AgentState, EpisodeAgent, Metrics, unroll
from playfield.agents.policy_gradient import OnPolicy
from playfield.agents.returns import discounted_returns
from playfield.networks.network import Network
from playfield.settings import Count, Positive
from playfield.timestep import Array, Clock, Episodes, Spec, Trajectory, Tree


class Reinforce(OnPolicy, EpisodeAgent):
    """REINFORCE: one gradient step on the Monte Carlo returns of whole episodes."""

    rollout_length: Count = 128
    learning_rate: Positive = 3e-3
    baseline: bool = True
    """Subtract a learned value from each return."""

    def heads(self, spec: Spec) -> dict[str, nn.Module]:
        heads = super().heads(spec)
        return heads if self.baseline else {"policy": heads["policy"]}

    def update(
        self, network: Network, state: AgentState, experience: Episodes, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        def summed_over(index: Array, later: Array) -> tuple[Tree, Array]:
            """One piece's gradient, metrics and steps, and the return from its first row."""
            piece = experience.piece(index)
            gradient = jax.grad(self.loss, has_aux=True)
            grads, (metrics, returns) = gradient(state.params, network, piece, later)
            return optax.tree.scale(piece.is_step.sum(), (grads, metrics, 1.0)), returns[0]

        def add_piece(index: Array, so_far: tuple[Tree, Array]) -> tuple[Tree, Array]:
            sums, later = summed_over(index, so_far[1])
            return optax.tree.add(so_far[0], sums), later

        zeros = optax.tree.zeros_like(jax.eval_shape(summed_over, 0, jnp.zeros(1)))
        (grads, metrics, steps), _ = jax.lax.fori_loop(0, experience.count, add_piece, zeros)
        grads, metrics = optax.tree.scale(1 / steps, (grads, metrics))
        state, step_metrics = self.descend(state, grads, clock)
        return state, metrics | step_metrics

    def loss(
        self, params: Tree, network: Network, piece: Trajectory, later: Array
    ) -> tuple[Array, tuple[Metrics, Array]]:
        outputs = unroll(network, params, piece)
        baseline = jax.lax.stop_gradient(
            outputs.get("value", jnp.zeros_like(piece.timestep.reward))
        )
        returns = discounted_returns(piece.timestep, baseline, self.gamma, later)
        outputs = jax.tree.map(lambda output: output[:-1], outputs)
        objective = outputs["policy"].log_prob(piece.action[:-1]) * (returns - baseline[:-1])
        loss, metrics = self.total_loss(outputs, objective, returns, piece.is_step)
        return loss, (metrics, returns)
