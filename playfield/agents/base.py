"""What an agent is: frozen settings with pure functions."""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from pydantic import Field

from playfield.agents.descent import AgentState, Descent, Metrics
from playfield.networks.network import Network, Outputs
from playfield.settings import Count, Fraction, Whole
from playfield.timestep import Array, Clock, Spec, Trajectory, Tree

Lag = Annotated[int, Field(ge=0, le=1)]


class Agent(Descent):
    """An update rule. It knows no env, buffer, device or log."""

    group = "agent"
    uses_replay: ClassVar[bool] = False

    gamma: Fraction = 0.99
    """The discount."""
    rollout_length: Count = 32
    """Rows collected from each env between rounds of learning."""
    lag: Lag = 0
    """With 1, each rollout is collected while the one before it is learned from."""

    @abstractmethod
    def heads(self, spec: Spec) -> dict[str, nn.Module]:
        """The heads that this agent puts on the network, by name."""

    @abstractmethod
    def act(self, outputs: Outputs, key: Array, clock: Clock) -> tuple[Array, dict[str, Array]]:
        """Exploring actions for one row of outputs, and the extras that `update` will need."""

    @abstractmethod
    def greedy(self, outputs: Outputs) -> Array:
        """The actions that the agent believes best."""

    @abstractmethod
    def value(self, outputs: Outputs) -> Array | None:
        """The expected discounted return, or None without a critic."""

    @abstractmethod
    def update(
        self, network: Network, state: AgentState, experience: Any, key: Array, clock: Clock
    ) -> tuple[AgentState, Metrics]:
        """Learns from the newest rollout, unless the agent is one of the kinds below."""

    def preferences(self, outputs: Outputs) -> Array | None:
        """For videos: how much it likes each value of a lone discrete action."""
        return None

    def check_actions(self, spec: Spec) -> None:
        """Raises `UsageError` if the agent cannot act in such an env."""

    def fitted_to(self, network: Network, num_envs: int) -> Self:
        """Fills in what follows from the env and network, or raises `UsageError` if they clash."""
        return self

    def rows_per_gradient(self, network: Network, num_envs: int) -> int:
        """For the estimate of memory."""
        return self.rollout_length * num_envs

    def init(self, network: Network, key: Array) -> AgentState:
        params = network.init(key)
        return AgentState(params, self._optimiser().init(params))


class EpisodeAgent(Agent):
    """An agent whose `update` takes `Episodes`: each row once, after its episode has ended."""

    uses_replay: ClassVar[bool] = True


class ReplayAgent(Agent):
    """An agent whose `update` takes a batch of windows drawn from replay."""

    uses_replay: ClassVar[bool] = True

    learning_starts: Whole = 1_000
    """Steps taken at random before the first update."""
    update_every: Count = 4
    """Steps for each update."""

    @abstractmethod
    def batch_shape(self, network: Network) -> tuple[int, int]:
        """The rows in a window, and the windows in a batch."""

    def is_warming_up(self, clock: Clock) -> Array:
        return clock.steps < float(self.learning_starts)

    def priority_stride(self, network: Network) -> int | None:
        """Rows between the starts of prioritised sequences, or None for lone transitions."""
        return None

    def rows_per_gradient(self, network: Network, num_envs: int) -> int:
        return math.prod(self.batch_shape(network))


def unroll(
    network: Network, params: Tree, trajectory: Trajectory, rows: slice = slice(None)
) -> Outputs:
    """The network's outputs over some rows, from the memory that the actor had at the first."""
    return remember(network, params, rows_of(trajectory, rows))[1]


def remember(
    network: Network, params: Tree, trajectory: Trajectory, memory: Tree = None
) -> tuple[Tree, Outputs]:
    """Also gives the memory after the rows, and can start from another than the actor's."""
    memory = rows_of(trajectory.memory, 0) if memory is None else memory
    obs, *_, first, _, legal = trajectory.loaded().timestep
    return network(params, memory, obs, first, legal, trajectory.noise)


def rows_of(tree: Tree, index: Any) -> Tree:
    return jax.tree.map(lambda field: field[index], tree)


def masked_mean(values: Array, mask: Array) -> Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def masked_variance(values: Array, mask: Array) -> Array:
    return masked_mean((values - masked_mean(values, mask)) ** 2, mask)
