"""What DQN and PQN share: acting on Q-values."""

import jax
import jax.numpy as jnp

from playfield.agents.base import Agent
from playfield.errors import UsageError
from playfield.networks.network import Outputs
from playfield.settings import Fraction, Share
from playfield.timestep import Array, Clock, Spec


class EpsilonGreedy(Agent):
    epsilon_start: Fraction = 1.0
    """The chance of a random action at the start."""
    epsilon_end: Fraction = 0.02
    """The chance of a random action once it has fallen."""
    epsilon_fraction: Share = 0.2
    """The share of the run over which it falls."""

    def idle(self) -> dict[str, str]:
        if self.epsilon_start != self.epsilon_end:
            return super().idle()
        return super().idle() | {"epsilon_fraction": "an epsilon that falls"}

    def check_actions(self, spec: Spec) -> None:
        if not spec.is_one_choice:
            kind = "continuous" if spec.amounts else f"{len(spec.choices)} choices at once"
            others = "ppo" if spec.choices or not spec.is_bounded else "sac or ppo"
            raise UsageError(
                f"{type(self).__name__.lower()} needs one Discrete action, and this env's are "
                f"{kind}. Use {others}."
            )

    def q(self, outputs: Outputs) -> Array:
        """[..., actions], with minus infinity for those that are illegal."""
        return outputs["q"]

    def epsilon(self, clock: Clock) -> Array:
        fallen = jnp.minimum((1 - clock.remaining) / self.epsilon_fraction, 1)
        return self.epsilon_start + fallen * (self.epsilon_end - self.epsilon_start)

    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        legal_so_far = jnp.cumsum(self.q(outputs) != -jnp.inf, -1)
        coin, die = jax.random.uniform(key, (2, len(legal_so_far)))
        skipped = jnp.minimum(die * legal_so_far[:, -1], legal_so_far[:, -1] - 1)
        random_action = (legal_so_far > skipped[:, None]).argmax(-1)
        action = jnp.where(coin < self.epsilon(clock), random_action, self.greedy(outputs))
        return action, {}

    def greedy(self, outputs: Outputs) -> Array:
        return self.q(outputs).argmax(-1)

    def preferences(self, outputs: Outputs) -> Array:
        return self.q(outputs)

    def value(self, outputs: Outputs) -> Array:
        return self.q(outputs).max(-1)
