"""Assembles envs, network, agent and replay into `init` and `advance`."""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from playfield.actors.collector import (
    ActorState,
    Behaviour,
    Collector,
    CollectorState,
    Rollout,
    to_device,
)
from playfield.actors.perception import Sight
from playfield.actors.policy import Policy
from playfield.actors.seeds import Stream
from playfield.actors.tally import Episode, Tally
from playfield.envs.base import VectorEnv
from playfield.networks.network import Network
from playfield.networks.standardise import Statistics
from playfield.replay.ring import Ring, bytes_per_observation
from playfield.timestep import Array, Clock, TimeStep, Trajectory
from playfield.training import memory_budget
from playfield.training.learners import (
    LearnerState,
    Report,
    RolloutLearner,
    default_capacity,
    make_learner,
)
from playfield.training.reward_scale import ReturnSizes
from playfield.training.settings import Config


class Learning(NamedTuple):
    """What the compiled update reads and replaces."""

    network: Network
    learner: LearnerState
    returns: ReturnSizes | None
    key: Array

    def behaviour(self, clock: Clock) -> Behaviour:
        return Behaviour(self.network, self.learner.agent.params, clock)


class Inheritance(NamedTuple):
    """What a run starts with from another."""

    params: dict[str, Array]  # by path
    statistics: dict[str, Statistics]


class Lesson(NamedTuple):
    """A rollout, the time at which it began, and the updates that are due after it."""

    rollout: Rollout | Trajectory
    clock: Clock
    due: Array


class RunState(NamedTuple):
    learning: Learning
    collector: CollectorState
    rollouts: int
    waiting: Lesson | None = None  # with a lag: collected, and not yet learned from

    @property
    def steps(self) -> int:
        return self.collector.tally.steps


class Trainer:
    """Building one checks that the parts fit and resets the envs, but allocates nothing large."""

    def __init__(
        self, config: Config, envs: VectorEnv, platform: str | None = None, may_import: bool = True
    ) -> None:
        agent, spec = config.agent, envs.spaces.spec
        agent.check_actions(spec)
        on_cpu = (platform or jax.default_backend()) == "cpu"
        settings = config.network.without(config.network.idle_on(spec), config.typed)
        self._network = Network.build(
            settings, agent.heads(spec), spec, on_cpu, may_import, config.run.freeze_torso
        )
        agent = agent.fitted_to(self._network, envs.num_envs)
        capacity = config.replay.capacity or default_capacity(agent, envs.num_envs, envs.time_limit)
        self.config = dataclasses.replace(
            config,
            agent=agent,
            replay=config.replay.model_copy(update={"capacity": capacity}),
            network=self._network.layers.settings,
        )
        self.collector = Collector(envs, agent, config.env.clip_rewards)
        self.learn = jax.jit(self._learn, donate_argnames="learning")
        self._start, self._join = jax.jit(self._start_learning), jax.jit(self.collector.trajectory)
        self._thread = ThreadPoolExecutor(1, "learner")

        # Only a reset shows whether the env has action masks.
        self._opening = self.collector.journal.reset(
            Stream.ENVS.seeds(config.run.seed, envs.num_envs)
        )
        self.is_masked = self._opening.legal is not None
        learning, _, self._rollout_shapes = self._start.eval_shape(
            self._opening, self._keys(), None
        )
        self.learning_shapes, params = learning, learning.learner.agent.params
        self.parameter_count = sum(leaf.size for leaf in jax.tree.leaves(params))
        self.working_bytes = self._working_bytes(learning)
        memory_budget.check_working_memory(self.working_bytes)

        self.learner, self.ring, self.replay_bytes = RolloutLearner(agent), None, 0
        if agent.uses_replay:
            each = bytes_per_observation(self._rollout_shapes)
            storage = memory_budget.choose_storage(
                config.replay.storage, capacity, each, self.working_bytes
            )
            window = config.network.memory_window if config.network.memory == "transformer" else 1
            self.ring = Ring(capacity // envs.num_envs, spec.frame_stack, storage, window)
            self.learner = make_learner(
                agent, self._network, self.ring, config.replay, envs.num_envs
            )
            self.replay_bytes = each * capacity

    def init(self, inheritance: Inheritance | None = None) -> RunState:
        timestep = self._opening._replace(obs=to_device(self._opening.obs))
        learning, actor, blank = self._start(timestep, self._keys(), inheritance)
        empty = jax.jit(lambda: self.learner.empty(self._rollout_shapes))()
        learning = learning._replace(learner=empty._replace(agent=learning.learner.agent))
        collector = CollectorState(actor, timestep, Tally.blank(self.collector.envs.num_envs))
        waiting = Lesson(blank, self.clock(0), np.array(0, np.int32))
        return RunState(learning, collector, 0, waiting if self.config.agent.lag else None)

    def advance(self, state: RunState) -> tuple[RunState, list[Episode], Report]:
        """One rollout and one round of updates. It uses up `state`'s buffers."""
        if state.waiting is None:
            state, lesson, episodes = self._collect(state)
            learning, report = self.learn(state.learning, *lesson)
            return state._replace(learning=learning), episodes, report

        earlier: list[Episode] = []
        if not state.rollouts:
            state, lesson, earlier = self._collect(state)
            state = state._replace(waiting=lesson)
        assert state.waiting is not None
        # The learner uses up a copy of what the actor needs, and so neither waits for the other.
        learner = state.learning.learner
        network, params = to_device((state.learning.network, learner.agent.params))
        learner = learner._replace(agent=learner.agent._replace(params=params))
        arguments = state.learning._replace(network=network, learner=learner), *state.waiting
        job = self._thread.submit(self.learn, *arguments) if self.config.run.threaded else None
        try:
            state, lesson, episodes = self._collect(state)
        finally:
            learning, report = job.result() if job else self.learn(*arguments)
        return state._replace(learning=learning, waiting=lesson), earlier + episodes, report

    def _collect(self, state: RunState) -> tuple[RunState, Lesson, list[Episode]]:
        clock = self.clock(state.steps)
        behaviour = state.learning.behaviour(clock)
        collector, rollout, episodes = self.collector.collect(behaviour, state.collector)
        lengths = [*collector.tally.lengths.tolist(), *(episode.length for episode in episodes)]
        self.learner.check_room(max(lengths))
        due = self.learner.updates_by(collector.tally.steps, state.rollouts + 1)
        due -= self.learner.updates_by(state.steps, state.rollouts)
        # A rollout that must wait is joined now, while the weights that it needs are at hand.
        gathered = rollout if state.waiting is None else self._join(behaviour, rollout)
        lesson = Lesson(gathered, clock, np.array(due, np.int32))
        return state._replace(collector=collector, rollouts=state.rollouts + 1), lesson, episodes

    def clock(self, steps: int) -> Clock:
        return to_device(Clock(np.float32(steps), np.float32(self.config.run.steps)))

    def policy(self, state: RunState) -> Policy:
        """Valid until the next `advance`."""
        network, params = state.learning.network, state.learning.learner.agent.params
        return Policy(
            self.config.agent, network, params, self.collector.envs.spaces, self.is_masked
        )

    def _keys(self) -> list[Array]:
        streams = Stream.NETWORK, Stream.LEARNING, Stream.ACTING
        return [stream.key(self.config.run.seed) for stream in streams]

    def _start_learning(
        self, opening: TimeStep, keys: list[Array], inheritance: Inheritance | None
    ) -> tuple[Learning, ActorState, Trajectory]:
        """Also gives a blank trajectory, from whose shapes replay is sized."""
        network_key, learning_key, acting_key = keys
        inherited, statistics = inheritance or ({}, {})
        network, returns = self._network.having_seen(opening.obs), None
        network = network.replace(statistics=network.statistics | statistics)
        if self.config.env.scale_rewards:
            returns = ReturnSizes.blank(len(opening.first))
            network = network.replace(reward_scale=returns.scale)
        agent = self.config.agent.init(network.replace(inherited=inherited), network_key)
        learning = Learning(network, LearnerState(agent, None), returns, learning_key)
        behaviour = learning.behaviour(Clock(jnp.float32(0), jnp.float32(1)))
        actor = self.collector.blank_actor(behaviour, Sight.of(opening), acting_key)
        rows = self.config.agent.rollout_length + 1
        outcomes = jax.tree.map(lambda row: row[None].repeat(rows, 0), opening._replace(obs=None))
        rollout = Rollout(actor, outcomes._replace(obs=opening.obs))
        shapes = jax.eval_shape(self.collector.trajectory, behaviour, rollout)
        return learning, actor, jax.tree.map(jnp.zeros_like, shapes)

    def _learn(
        self, learning: Learning, rollout: Rollout | Trajectory, clock: Clock, due: Array
    ) -> tuple[Learning, Report]:
        trajectory = rollout
        if isinstance(trajectory, Rollout):
            trajectory = self.collector.trajectory(learning.behaviour(clock), trajectory)
        key, update_key = jax.random.split(learning.key)
        network, returns = learning.network, learning.returns
        if returns is not None:
            returns = returns.updated(trajectory.timestep, self.config.agent.gamma)
            network = network.replace(reward_scale=returns.scale)
        learner, report = self.learner.learn(
            network, learning.learner, trajectory, update_key, clock, due
        )
        if returns is not None:
            report.sums["value/reward_scale"] = report.updates * returns.scale
        # Statistics move only now, so that with no lag the update saw the actor's very inputs.
        # Neighbouring frames add little, so one of each stack is enough.
        frames = jax.tree.map(
            lambda stacks: jax.lax.collapse(stacks[1 :: network.spec.frame_stack, :, -1], 0, 2),
            trajectory.timestep.obs,
        )
        return Learning(network.having_seen(frames), learner, returns, key), report

    def _working_bytes(self, learning: Learning) -> int:
        """An estimate of all but replay: parameters with gradients, a rollout and one batch."""
        batch = self.config.agent.rows_per_gradient(self._network, self.collector.envs.num_envs)
        spec = self._network.spec
        pixels = sum(math.prod(image.shape) for image in spec.images)
        floats_per_row = spec.frame_stack * (pixels + spec.numbers + sum(spec.categories))
        return int(
            2 * memory_budget.size_of((learning, self._rollout_shapes))
            + 16 * batch * floats_per_row
        )
