"""How rollouts reach an agent's update: at once, as whole episodes, or through replay."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from playfield.agents.base import Agent, AgentState, Metrics, ReplayAgent
from playfield.errors import RunError, UsageError
from playfield.networks.network import Network
from playfield.replay.episodes import finished_episodes
from playfield.replay.priorities import Priorities
from playfield.replay.ring import Ring
from playfield.replay.settings import ReplaySettings
from playfield.timestep import Array, Clock, Trajectory, Tree
from playfield.training.reward_scale import scaled

DEFAULT_CAPACITY = 100_000


class LearnerState(NamedTuple):
    agent: Tree
    store: Tree
    priorities: Tree = None


class Report(NamedTuple):
    """Sums over some updates. They stay on the device until they are logged."""

    updates: Array
    sums: Metrics


@dataclass(frozen=True)
class RolloutLearner:
    """One update on each rollout. `learn` is pure, and the other methods run on the host."""

    agent: Agent

    def empty(self, rollout: Trajectory) -> LearnerState:
        """All but the agent's state, for rollouts of these shapes."""
        return LearnerState(None, None)

    def updates_by(self, steps: Array, rollouts: Array) -> Array:
        """How many updates are due in all, after this many steps and rollouts. It can be traced."""
        return rollouts

    def updates_due(self, steps: Array, rollouts: Array, taken: Array) -> Array:
        """After one more rollout, of `taken` steps."""
        return self.updates_by(steps + taken, rollouts + 1) - self.updates_by(steps, rollouts)

    def folded(self, steps: int) -> int:
        """A count that fits an int32, and from which the same updates are due."""
        return 0

    def check_room(self, longest_episode: int) -> None:
        """Raises if the next rollout could overwrite something that is still needed."""

    def learn(
        self,
        network: Network,
        state: LearnerState,
        rollout: Trajectory,
        key: Array,
        clock: Clock,
        due: Array,
    ) -> tuple[LearnerState, Report]:
        agent, metrics = self._update(network, state.agent, scaled(network, rollout), key, clock)
        return LearnerState(agent, None), Report(due, metrics)

    def _update(self, *arguments: Any) -> tuple[AgentState, Metrics]:
        match self.agent.update(*arguments):
            case AgentState() as state, dict(metrics):
                if not any(jnp.ndim(metrics[tag]) for tag in metrics.keys() - {"priority"}):
                    return state, metrics
        raise UsageError("the agent's update must return its state and a dict of scalars.")


@dataclass(frozen=True)
class EpisodeLearner(RolloutLearner):
    """One update on the episodes that each rollout finished, if it finished any."""

    ring: Ring

    def empty(self, rollout: Trajectory) -> LearnerState:
        waiting = jnp.zeros(rollout.action.shape[1], jnp.int32)
        return LearnerState(None, (self.ring.init(rollout), waiting))

    def check_room(self, longest_episode: int) -> None:
        if _rows_for_episode(self.agent, longest_episode) > self.ring.length:
            raise RunError(
                f"an episode has run for {longest_episode:,} steps, and this agent must "
                "keep all of it. Set a time limit with --env.max-episode-steps, or raise "
                "--replay.capacity."
            )

    def learn(
        self,
        network: Network,
        state: LearnerState,
        rollout: Trajectory,
        key: Array,
        clock: Clock,
        due: Array,
    ) -> tuple[LearnerState, Report]:
        stored, waiting = state.store
        stored = self.ring.add(stored, rollout)
        added = rollout.timestep.last[:-1]
        episodes, waiting = finished_episodes(self.ring, stored, waiting, added, len(added))

        def update(agent: AgentState, index: Array) -> tuple[AgentState, Metrics]:
            pieces = episodes._replace(piece=lambda index: scaled(network, episodes.piece(index)))
            return self._update(network, agent, pieces, key, clock)

        agent, report = _repeat(update, state.agent, jnp.minimum(episodes.count, 1))
        return LearnerState(agent, (stored, waiting)), report


@dataclass(frozen=True)
class ReplayLearner(RolloutLearner):
    """One update on a sampled batch for every `update_every` steps."""

    agent: ReplayAgent
    ring: Ring
    window_rows: int
    windows: int
    priorities: Priorities | None

    def empty(self, rollout: Trajectory) -> LearnerState:
        priorities = self.priorities and self.priorities.init(rollout.action.shape[1])
        return LearnerState(None, self.ring.init(rollout), priorities)

    def updates_by(self, steps: Array, rollouts: Array) -> Array:
        has_windows = rollouts >= -(-self.window_rows // self.agent.rollout_length)
        since = steps - self.agent.learning_starts
        return has_windows * (since > 0) * (since // self.agent.update_every)

    def folded(self, steps: int) -> int:
        return steps - max(steps - 2**30, 0) // self.agent.update_every * self.agent.update_every

    def learn(
        self,
        network: Network,
        state: LearnerState,
        rollout: Trajectory,
        key: Array,
        clock: Clock,
        due: Array,
    ) -> tuple[LearnerState, Report]:
        stored, ranks = self.ring.add(state.store, rollout), state.priorities
        if self.priorities:
            ranks = self.priorities.added(ranks, stored, self.agent.rollout_length)

        def update(so_far: tuple[AgentState, Tree], index: Array) -> tuple[Tree, Metrics]:
            agent, ranks = so_far
            draw_key, update_key = jax.random.split(jax.random.fold_in(key, index))
            if self.priorities:
                batch, places = self.priorities.sample(ranks, stored, draw_key, self.windows, clock)
            else:
                batch = self.ring.sample(stored, draw_key, self.windows, self.window_rows)
            batch = batch._replace(noise=network.noise(update_key, batch.timestep.last.shape))
            agent, metrics = self._update(network, agent, scaled(network, batch), update_key, clock)
            errors = metrics.pop("priority", None)
            if self.priorities:
                if errors is None or errors.shape != places.shape:
                    raise UsageError(
                        '--replay.prioritised needs a "priority" for each window among the '
                        "metrics of the agent's update."
                    )
                ranks = self.priorities.revised(ranks, batch, places, errors)
            return (agent, ranks), metrics

        (agent, ranks), report = _repeat(update, (state.agent, ranks), due)
        return LearnerState(agent, stored, ranks), report


def _rows_for_episode(agent: Agent, length: int) -> int:
    """An episode may end on the row that opens the next rollout, and so wait for all of that."""
    return length + agent.rollout_length


def default_capacity(agent: Agent, num_envs: int, time_limit: int | None) -> int:
    if isinstance(agent, ReplayAgent) or time_limit is None:
        return DEFAULT_CAPACITY
    return _rows_for_episode(agent, time_limit) * num_envs


def make_learner(
    agent: Agent, network: Network, ring: Ring, settings: ReplaySettings, num_envs: int
) -> EpisodeLearner | ReplayLearner:
    """For the agents that keep a ring."""
    learner: EpisodeLearner | ReplayLearner
    if isinstance(agent, ReplayAgent):
        (length, count), priorities, stride = agent.batch_shape(network), None, None
        if settings.prioritised:
            stride = agent.priority_stride(network)
            priorities = Priorities(ring, length, stride, settings.alpha, settings.beta)
        learner = ReplayLearner(agent, ring, length, count, priorities)
        rows = max(agent.rollout_length, length + ring.history + (stride or 1) - 2)
    else:
        settings.refuse(["prioritised"], "is for agents that draw from replay, such as dqn")
        learner = EpisodeLearner(agent, ring)
        rows = _rows_for_episode(agent, 1)
    if ring.length < rows:
        raise UsageError(
            f"--replay.capacity must be at least {rows * num_envs}: these settings need {rows} "
            f"rows for each of {num_envs} envs."
        )
    return learner


def _repeat(
    update: Callable[[Tree, Array], tuple[Tree, Metrics]], state: Tree, count: Array
) -> tuple[Tree, Report]:
    """`count` is data, so a different number of updates compiles nothing new."""
    update = jax.jit(update)  # traced once for both uses below

    def step(index: Array, so_far: tuple[Tree, Metrics]) -> tuple[Tree, Metrics]:
        state, metrics = update(so_far[0], index)
        return state, optax.tree.add(so_far[1], metrics)

    zeros = optax.tree.zeros_like(jax.eval_shape(update, state, count)[1])
    state, sums = jax.lax.fori_loop(jnp.int32(0), count, step, (state, zeros))
    return state, Report(count, sums)
