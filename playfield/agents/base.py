"""What an agent is: frozen settings with pure functions, and one shared gradient step."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from playfield.networks.network import Network, Outputs
from playfield.settings import Count, Fraction, Positive, Settings, Weight, Whole
from playfield.timestep import Array, Clock, Spec, Trajectory, Tree

Metrics: TypeAlias = dict[str, Array]  # scalars, by their tag in TensorBoard


class AgentState(NamedTuple):
    params: Tree
    optimiser: Tree
    extra: Tree = None  # whatever else the update rule keeps


class Agent(Settings):
    """An update rule. It knows no env, buffer, device or log."""

    group = "agent"
    uses_replay: ClassVar[bool] = False

    gamma: Fraction = 0.99
    """The discount."""
    rollout_length: Count = 32
    """Rows collected from each env between rounds of learning."""
    learning_rate: Positive = 1e-3
    """The optimiser's step size, at the start."""
    schedule: Literal["constant", "linear"] = "linear"
    """Whether the learning rate stays, or falls to 0 over the run."""
    optimiser: Literal["adam", "rmsprop"] = "adam"
    """RMSprop has its epsilon inside the root, as in TensorFlow."""
    optimiser_epsilon: Positive = 1e-5
    """Keeps the optimiser from dividing by zero."""
    max_grad_norm: Weight = 0.5
    """Gradients are scaled down to this norm; 0 turns that off."""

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

    def descend(self, state: AgentState, grads: Tree, clock: Clock) -> tuple[AgentState, Metrics]:
        """One step of the optimiser."""
        norm = optax.tree.norm(grads)
        if self.max_grad_norm:
            grads = optax.tree.scale(
                self.max_grad_norm / jnp.maximum(norm, self.max_grad_norm), grads
            )
        rate = self.learning_rate * (clock.remaining if self.schedule == "linear" else 1.0)
        directions, optimiser = self._optimiser().update(grads, state.optimiser)
        params = optax.tree.add_scale(state.params, -rate, directions)
        metrics = {"train/gradient_norm": norm, "train/learning_rate": jnp.float32(rate)}
        return state._replace(params=params, optimiser=optimiser), metrics

    def _optimiser(self) -> optax.GradientTransformation:
        if self.optimiser == "rmsprop":
            return optax.scale_by_rms(0.99, self.optimiser_epsilon, initial_scale=1.0)
        return optax.scale_by_adam(eps=self.optimiser_epsilon)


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

    def rows_per_gradient(self, network: Network, num_envs: int) -> int:
        return math.prod(self.batch_shape(network))


def unroll(
    network: Network, params: Tree, trajectory: Trajectory, rows: slice = slice(None)
) -> Outputs:
    """The network's outputs over some rows, from the memory that the actor had at the first."""
    timestep, memory = jax.tree.map(
        lambda field: field[rows], (trajectory.timestep, trajectory.memory)
    )
    memory = jax.tree.map(lambda field: field[0], memory)
    return network(params, memory, timestep.obs, timestep.first, timestep.legal)[1]


def masked_mean(values: Array, mask: Array) -> Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def masked_variance(values: Array, mask: Array) -> Array:
    return masked_mean((values - masked_mean(values, mask)) ** 2, mask)
