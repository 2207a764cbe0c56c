"""Training on JAX envs: many iterations, and many seeds, in one compiled program."""

import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from playfield.actors.collector import ActorState, CollectorState, Rollout
from playfield.actors.perception import IN_ORDER, Sight
from playfield.actors.seeds import Stream
from playfield.agents.base import rows_of
from playfield.envs.jax_envs.batch import FAULTS, Chance, EnvState, JaxEnvs
from playfield.errors import Diverged, RunError, Spoilt
from playfield.timestep import Array, Clock, TimeStep, Trajectory, Tree
from playfield.training import hosts
from playfield.training.learners import Report
from playfield.training.state import Inheritance, Iteration, Learning, Lesson, RunState
from playfield.training.trainer import Trainer

MOST_ROWS, MOST_ITERATIONS = 2**16, 256  # in one call
CALL_SECONDS = 0.1  # calls grow until they take this long, which hides their cost
BLOCK = 2**20


class Counters(NamedTuple):
    """The host's counts, in forms that 32 bits can hold."""

    blocks: Array  # steps, rounded down to a multiple of BLOCK, as a float
    steps: Array  # the rest
    folded: Array
    rollouts: Array
    budget: Array


class Carry(NamedTuple):
    learning: Learning
    actor: ActorState
    envs: EnvState
    timestep: TimeStep
    waiting: Lesson | None


class Record(NamedTuple):
    """Of one iteration, for the host."""

    outcomes: TimeStep  # [T, B]
    faults: Array
    report: Report


class FusedTrainer(Trainer):
    """Gives what `Trainer` would on the same envs. Every host runs one program over all of them."""

    can_keep_replay_on_host = False

    def __init__(self, *arguments: Tree, **more: Tree) -> None:
        super().__init__(*arguments, **more)
        self._rows = self.config.agent.rollout_length * self.config.env.num_envs
        self._most, self._pace = min(max(MOST_ROWS // self._rows, 1), MOST_ITERATIONS), 1
        self.run = jax.jit(
            self._run,
            static_argnames="only_collect",
            donate_argnames="carries",
            compiler_options=IN_ORDER,
        )

    def init(self, inheritance: Inheritance | None = None) -> RunState:
        state = super().init(inheritance)
        actor, timestep, tally, _ = state.collector
        timestep = timestep._replace(reward=timestep.reward.astype(np.float32))
        parts = jax.tree.map(jnp.array, (actor, timestep, self._env_state))
        actor, timestep, envs = self.devices.spread(parts)
        waiting = self.devices.spread(jax.tree.map(jnp.array, state.waiting))
        return state._replace(
            collector=CollectorState(actor, timestep, tally, envs), waiting=waiting
        )

    def stride(
        self, states: list[RunState], stops: list[int]
    ) -> list[tuple[RunState, list[Iteration]]]:
        earlier: list[list[Iteration]] = [[] for _ in states]
        if self.config.agent.lag and not all(state.rollouts for state in states):
            for index, state in enumerate(states):
                if not state.rollouts:
                    ((states[index], earlier[index]),) = self._call([state], 1, only_collect=True)
        # No iteration has more steps than rows, so these cannot pass a stop early.
        room = min(
            -(-(stop - state.steps) // self._rows)
            for state, stop in zip(states, stops, strict=True)
        )
        results = self._call(states, max(min(room, self._pace), 1))
        for (_, iterations), before in zip(results, earlier, strict=True):
            for primer in before:
                first = iterations[0]
                iterations[0] = (
                    primer
                    if primer.failure
                    else first._replace(episodes=primer.episodes + first.episodes)
                )
        return results

    @property
    def _envs(self) -> JaxEnvs:
        assert isinstance(self.collector.envs, JaxEnvs)
        return self.collector.envs

    @property
    def _own_envs(self) -> slice:
        return slice(0, None)

    def _reset(self) -> None:
        self._opening = self._envs.reset(
            Stream.ENVS.seeds(self.config.run.seed, self._envs.num_envs)
        )
        self._first_obs, self._env_state = self._opening.obs, self._envs.state

    def _spread(self, trajectory: Trajectory) -> Trajectory:
        return trajectory

    def _call(
        self, states: list[RunState], count: int, only_collect: bool = False
    ) -> list[tuple[RunState, list[Iteration]]]:
        carries = [
            Carry(learning, collector.actor, collector.envs, collector.timestep, waiting)
            for learning, collector, _, waiting in states
        ]
        counters = [self._counters(state) for state in states]
        started = time.monotonic()
        carries, records = self.run(carries, counters, np.int32(count), only_collect=only_collect)
        records = jax.device_get(self.devices.local_copy(records))
        seconds = time.monotonic() - started
        # Iterations with no update say nothing of how long later ones will take.
        has_learned = all(record.report.updates[:count].any() for record in records)
        is_long, is_too_long = hosts.anywhere(seconds > CALL_SECONDS, seconds > 4 * CALL_SECONDS)
        if is_too_long:
            self._pace = max(count // 2, 1)
        elif count == self._pace and has_learned and not is_long:
            self._pace = min(2 * count, self._most)
        return [
            self._read(state, carry, jax.tree.map(lambda field: field[:count], record), seconds)
            for state, carry, record in zip(states, carries, records, strict=True)
        ]

    def _counters(self, state: RunState) -> Counters:
        steps = state.steps
        rest, folded, rollouts = np.array(
            [steps % BLOCK, self.learner.folded(steps), min(state.rollouts, 2**30)], np.int32
        )
        return Counters(
            np.float32(steps - int(rest)), rest, folded, rollouts, np.float32(self.config.run.steps)
        )

    def _read(
        self, state: RunState, carry: Carry, records: Record, seconds: float
    ) -> tuple[RunState, list[Iteration]]:
        steps = (state.steps + np.cumsum((~records.outcomes.first).sum((1, 2)))).tolist()
        rows = jax.tree.map(lambda field: field.reshape(-1, field.shape[-1]), records.outcomes)
        rows = rows._replace(reward=rows.reward.astype(np.float64))
        tally, episodes = state.collector.tally.after(rows, [{}] * np.count_nonzero(rows.last))
        ends = [0, *np.cumsum(records.outcomes.last.sum((1, 2))).tolist()]
        updates, sums = jax.tree.map(np.ndarray.tolist, records.report)
        iterations = [
            Iteration(
                steps[index],
                episodes[ends[index] : ends[index + 1]],
                Report(updates[index], {tag: values[index] for tag, values in sums.items()}),
                ago=seconds * (1 - (index + 1) / len(steps)),
            )
            for index in range(len(steps))
        ]
        if failure := self._failure(records, steps, tally.longest(episodes)):
            iterations = [iterations[0]._replace(failure=failure)]
        collector = CollectorState(carry.actor, carry.timestep, tally, carry.envs)
        return RunState(
            carry.learning, collector, state.rollouts + len(steps), carry.waiting
        ), iterations

    def _failure(self, records: Record, steps: list[int], longest_episode: int) -> Spoilt | None:
        if records.faults.any():
            index, env = np.argwhere(records.faults)[0]
            for tag, sums in records.report.sums.items():
                if not np.isfinite(sums[:index]).all():  # then the actions were at fault
                    return Diverged(tag, steps[index])
            fault = FAULTS[records.faults[index, env] - 1]
            return Spoilt(f"env {env}, by step {steps[index]:,} of the run: {fault}.")
        try:
            self.learner.check_room(longest_episode)
        except RunError as error:  # it has learned from rows that were overwritten
            return Spoilt(error)
        return None

    def _run(
        self, carries: list[Carry], counters: list[Counters], count: Array, only_collect: bool
    ) -> tuple[list[Carry], list[Record]]:
        @jax.jit  # traced once for both uses below
        def iteration(carry: Carry, counters: Counters) -> tuple[Carry, Counters, Record]:
            return self._iteration(carry, counters, only_collect)

        def run(carry: Carry, counters: Counters) -> tuple[Carry, Record]:
            def step(index: Array, so_far: Tree) -> Tree:
                carry, counters, record = iteration(*so_far[:2])
                return (
                    carry,
                    counters,
                    jax.tree.map(lambda old, new: old.at[index].set(new), so_far[2], record),
                )

            shapes = jax.eval_shape(iteration, carry, counters)[2]
            records = jax.tree.map(
                lambda like: jnp.zeros((self._most, *like.shape), like.dtype), shapes
            )
            return jax.lax.fori_loop(0, count, step, (carry, counters, records))[::2]

        if len(carries) == 1:
            results = [run(carries[0], counters[0])]
        else:
            stacked = jax.tree.map(
                lambda *seeds: jnp.stack(seeds), *zip(carries, counters, strict=True)
            )
            together = jax.vmap(run)(*stacked)
            results = [rows_of(together, index) for index in range(len(carries))]
        return self.devices.constrained(
            ([carry for carry, _ in results], [record for _, record in results])
        )

    def _iteration(
        self, carry: Carry, counters: Counters, only_collect: bool
    ) -> tuple[Carry, Counters, Record]:
        clock = Clock(counters.blocks + counters.steps, counters.budget)
        carry, trajectory, outcomes = self._collect_at_once(carry, clock)
        taken = (~outcomes.first).sum()
        lesson = Lesson(
            trajectory, clock, self.learner.updates_due(counters.folded, counters.rollouts, taken)
        )
        if carry.waiting is not None:
            lesson, carry = carry.waiting, carry._replace(waiting=lesson)
        report = Report(jnp.int32(0), {})
        if not only_collect:
            learning, report = self._learn(carry.learning, *lesson)
            carry = carry._replace(learning=learning)
        faults = self._envs.faults(outcomes, rows_of(trajectory.timestep.obs, slice(1, None)))
        first_fault = jnp.take_along_axis(faults, (faults > 0).argmax(0)[None], 0)[0]
        counters = counters._replace(
            steps=counters.steps + taken,
            folded=counters.folded + taken,
            rollouts=counters.rollouts + 1,
        )
        return carry, counters, Record(outcomes._replace(legal=None), first_fault, report)

    def _collect_at_once(self, carry: Carry, clock: Clock) -> tuple[Carry, Trajectory, TimeStep]:
        behaviour = carry.learning.behaviour(clock)
        behaviour = behaviour._replace(
            network=behaviour.network.replace(mesh=self.devices.mesh, is_acting=True)
        )

        def step(so_far: Tree, chance: Chance) -> tuple[Tree, TimeStep]:
            actor, envs, timestep = so_far
            actor, action = self.collector.act_and_record(behaviour, actor, Sight.of(timestep))
            envs, timestep = self.devices.constrained(
                self._envs.transition(envs, action, chance), axis=0
            )
            return (actor, envs, timestep), timestep._replace(obs=None)

        chances = self._envs.chances(
            self.devices.constrained(carry.envs, axis=0), self.config.agent.rollout_length
        )
        (actor, envs, timestep), outcomes = jax.lax.scan(
            step, (carry.actor, carry.envs, carry.timestep), chances
        )
        rows = jax.tree.map(
            lambda first, rest: jnp.concatenate([first[None], rest]),
            carry.timestep._replace(obs=None),
            outcomes,
        )
        trajectory = self.collector.trajectory(
            behaviour, Rollout(actor, rows._replace(obs=timestep.obs))
        )
        return carry._replace(actor=actor, envs=envs, timestep=timestep), trajectory, outcomes
