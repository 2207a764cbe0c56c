"""Assembles envs, network, agent and replay into `init` and `advance`."""

import copy
import dataclasses
import math
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from playfield.actors.collector import (
    ActorState,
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
from playfield.errors import UsageError
from playfield.networks.network import Network
from playfield.replay.ring import Ring, bytes_per_observation
from playfield.timestep import Array, Clock, TimeStep, Trajectory, Tree
from playfield.training import hosts, memory_budget
from playfield.training.devices import Devices, with_envs
from playfield.training.learners import (
    LearnerState,
    Report,
    RolloutLearner,
    default_capacity,
    make_learner,
)
from playfield.training.reward_scale import ReturnSizes
from playfield.training.settings import Config
from playfield.training.state import Inheritance, Iteration, Learning, Lesson, RunState

RUN_ONCE = {"xla_backend_optimization_level": 0}  # optimising would take longer than running


class Trainer:
    """Building one checks that the parts fit and resets the envs, but allocates nothing large."""

    can_keep_replay_on_host = True

    def __init__(
        self, config: Config, envs: VectorEnv, platform: str | None = None, may_import: bool = True
    ) -> None:
        """`envs` are this host's share."""
        agent, spec, num_envs = config.agent, envs.spaces.spec, config.env.num_envs
        self.devices = Devices(config.run.devices, num_envs)
        agent.check_actions(spec)
        on_cpu = (platform or jax.default_backend()) == "cpu"
        settings = config.network.without(config.network.idle_on(spec), config.typed)
        self._network = Network.build(
            settings, agent.heads(spec), spec, on_cpu, may_import, config.run.freeze_torso
        )
        agent = agent.fitted_to(self._network, num_envs)
        capacity = config.replay.capacity or default_capacity(agent, num_envs, envs.time_limit)
        self.config = dataclasses.replace(
            config,
            agent=agent,
            replay=config.replay.model_copy(update={"capacity": capacity}),
            network=self._network.layers.settings,
        )
        self.collector = Collector(envs, agent, config.env.clip_rewards)
        self.learn = jax.jit(self._learn, donate_argnames="learning")
        self._start = jax.jit(self._start_learning, compiler_options=RUN_ONCE if on_cpu else None)
        self._join = jax.jit(self.collector.trajectory)
        self._thread = ThreadPoolExecutor(1, "learner")

        # Only a reset shows whether the env has action masks.
        self._reset()
        self.is_masked = self._opening.legal is not None
        learning, _, self._rollout_shapes = self._start.eval_shape(
            self._opening, self._first_obs, self._keys(), None
        )
        self._rollout_shapes = with_envs(self._rollout_shapes, num_envs / envs.num_envs)
        self.learning_shapes, params = learning, learning.learner.agent.params
        self.parameter_count = sum(leaf.size for leaf in jax.tree.leaves(params))
        self.working_bytes = self._working_bytes(learning)
        memory_budget.check_working_memory(self.working_bytes)

        self.ring: Ring | None = None
        self.learner, self.replay_bytes = RolloutLearner(agent), 0
        if agent.uses_replay:
            self._add_replay(capacity, on_cpu)

    def reseeded(self, seed: int) -> Self:
        """A trainer that shares this one's envs and compiled programs."""
        other = copy.copy(self)
        other.config = self.config.with_run(seed=seed)
        other._reset()
        return other

    def init(self, inheritance: Inheritance | None = None) -> RunState:
        timestep = self._opening._replace(obs=to_device(self._opening.obs))
        learning, actor, blank = self._start(timestep, self._first_obs, self._keys(), inheritance)
        learning = self.devices.spread(learning)
        empty = jax.jit(
            lambda: self.devices.constrained(self.learner.empty(self._rollout_shapes))
        )()
        learning = learning._replace(learner=empty._replace(agent=learning.learner.agent))
        collector = CollectorState(actor, timestep, Tally.blank(self.config.env.num_envs))
        waiting = None
        if self.config.agent.lag:
            waiting = Lesson(self._spread(blank), self.clock(0), np.array(0, np.int32))
        return RunState(learning, collector, 0, waiting)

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
            state, lesson, episodes = self._collect(state, job)
        finally:
            wait([job] if job else [])
        learning, report = job.result() if job else self.learn(*arguments)
        return state._replace(learning=learning, waiting=lesson), earlier + episodes, report

    def stride(
        self, states: list[RunState], stops: list[int]
    ) -> list[tuple[RunState, list[Iteration]]]:
        """At least one iteration of each run, and none after the one that reaches its stop."""
        state, episodes, report = self.advance(*states)
        return [(state, [Iteration(state.steps, episodes, report)])]

    def _collect(
        self, state: RunState, learner: Future[Tree] | None = None
    ) -> tuple[RunState, Lesson, list[Episode]]:
        def pool(*own: Tree) -> Tree:
            if learner:  # all hosts must make their exchanges in one order
                learner.result()
            return hosts.pooled(*own)

        clock = self.clock(state.steps)
        behaviour = self.devices.local_copy(state.learning.behaviour(None))._replace(clock=clock)
        collector, rollout, episodes = self.collector.collect(behaviour, state.collector, pool)
        self.learner.check_room(collector.tally.longest(episodes))
        due = self.learner.updates_due(
            state.steps, state.rollouts, collector.tally.steps - state.steps
        )
        lesson = Lesson(rollout, clock, np.array(due, np.int32))
        if state.waiting or self.devices.mesh:  # its weights will not be at hand later
            lesson = lesson._replace(rollout=self._spread(self._join(behaviour, rollout)))
        return state._replace(collector=collector, rollouts=state.rollouts + 1), lesson, episodes

    def clock(self, steps: int) -> Clock:
        clock = Clock(np.array(steps, np.float32), np.array(self.config.run.steps, np.float32))
        return clock if self.devices.mesh else to_device(clock)

    def policy(self, state: RunState) -> Policy:
        """Valid until the next `advance`."""
        network, params, _ = self.devices.local_copy(state.learning.behaviour(None))
        return Policy(
            self.config.agent, network, params, self.collector.envs.spaces, self.is_masked
        )

    def _add_replay(self, capacity: int, on_cpu: bool) -> None:
        config, each = self.config, bytes_per_observation(self._rollout_shapes)
        wanted = config.replay.storage
        if self.devices.mesh or not self.can_keep_replay_on_host:
            if wanted == "host":
                raise UsageError("--replay.storage host is not for JAX envs or several devices.")
            wanted = "device"
        # A CPU's devices share one memory.
        share = each / (jax.process_count() if on_cpu else self.devices.count)
        storage = memory_budget.choose_storage(wanted, capacity, share, self.working_bytes)
        window = config.network.memory_window if config.network.memory == "transformer" else 1
        num_envs = config.env.num_envs
        self.ring = Ring(capacity // num_envs, self._network.spec.frame_stack, storage, window)
        self.learner = make_learner(config.agent, self._network, self.ring, config.replay, num_envs)
        self.replay_bytes = each * capacity

    def _keys(self) -> list[Array]:
        streams = Stream.NETWORK, Stream.LEARNING, Stream.ACTING
        keys = [stream.key(self.config.run.seed) for stream in streams]
        if host := self._own_envs.start:
            keys[-1] = jax.random.fold_in(keys[-1], host)
        return keys

    @property
    def _own_envs(self) -> slice:
        return hosts.own_share(self.config.env.num_envs)

    def _reset(self) -> None:
        seeds = Stream.ENVS.seeds(self.config.run.seed, self.config.env.num_envs)
        self._opening = self.collector.journal.reset(seeds[self._own_envs])
        self._first_obs = hosts.joined(self._opening.obs)

    def _spread(self, trajectory: Trajectory) -> Trajectory:
        return self.devices.spread(trajectory, axis=1)

    def _start_learning(
        self, opening: TimeStep, first_obs: Tree, keys: list[Array], inheritance: Inheritance | None
    ) -> tuple[Learning, ActorState, Trajectory]:
        """Also gives a blank trajectory, from whose shapes replay is sized."""
        network_key, learning_key, acting_key = keys
        inherited, statistics = inheritance or ({}, {})
        network, returns = self._network.having_seen(first_obs), None
        network = network.replace(statistics=network.statistics | statistics)
        if self.config.env.scale_rewards:
            returns = ReturnSizes.blank(self.config.env.num_envs)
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
        trajectory = self.devices.gathered(trajectory)
        key, update_key = jax.random.split(learning.key)
        network, returns = learning.network, learning.returns
        if returns is not None:
            returns = returns.updated(trajectory.timestep, self.config.agent.gamma)
            network = network.replace(reward_scale=returns.scale)
        learner, report = self.learner.learn(
            network.replace(mesh=self.devices.mesh),
            learning.learner,
            trajectory,
            update_key,
            clock,
            due,
        )
        if returns is not None:
            report.sums["value/reward_scale"] = report.updates * returns.scale
        # Statistics move only now, so that with no lag the update saw the actor's very inputs.
        # Neighbouring frames add little, so one of each stack is enough.
        frames = jax.tree.map(
            lambda stacks: jax.lax.collapse(stacks[1 :: network.spec.frame_stack, :, -1], 0, 2),
            trajectory.timestep.obs,
        )
        return self.devices.constrained(
            (Learning(network.having_seen(frames), learner, returns, key), report)
        )

    def _working_bytes(self, learning: Learning) -> int:
        """An estimate of all but replay: parameters with gradients, a rollout and one batch."""
        batch = self.config.agent.rows_per_gradient(self._network, self.config.env.num_envs)
        spec = self._network.spec
        pixels = sum(math.prod(image.shape) for image in spec.images)
        floats_per_row = spec.frame_stack * (pixels + spec.numbers + sum(spec.categories))
        return int(
            2 * memory_budget.size_of((learning, self._rollout_shapes))
            + 16 * batch * floats_per_row
        )
