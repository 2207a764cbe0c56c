"""Collects rollouts: a Python loop over the envs, around one compiled step of acting."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from playfield.actors.perception import IN_ORDER, Recall, Sight, perceive
from playfield.actors.tally import Episode, Tally, stack_rows
from playfield.agents.base import Agent, ReplayAgent
from playfield.envs.base import VectorEnv
from playfield.envs.journal import Journal
from playfield.errors import Diverged
from playfield.networks.network import Network
from playfield.timestep import Array, Clock, TimeStep, Trajectory, Tree


class Behaviour(NamedTuple):
    """What stays fixed during a rollout."""

    network: Network
    params: Tree
    clock: Clock


class Row(NamedTuple):
    obs: Tree
    action: Array
    extras: dict[str, Array]
    memory: Tree
    noise: Array


class ActorState(NamedTuple):
    """On the device. Each frame is sent once, then stacked and recorded there."""

    recall: Recall
    key: Array
    rows: Row  # [T + 1, B], overwritten by each rollout
    index: Array


class CollectorState(NamedTuple):
    actor: ActorState
    timestep: TimeStep  # not acted on yet
    tally: Tally  # of all hosts' envs
    envs: Tree = None  # the state of JAX envs

    def cut(self, envs: np.ndarray, own: slice) -> CollectorState:
        """Ends these envs' episodes here, as a time limit would, and forgets their scores."""
        steps, scores, lengths = self.tally
        timestep = self.timestep._replace(last=self.timestep.last | envs[own])
        return self._replace(timestep=timestep, tally=Tally(steps, scores * ~envs, lengths * ~envs))


class Rollout(NamedTuple):
    """A rollout as it was gathered, in parts. `Collector.trajectory` joins them."""

    actor: ActorState
    outcomes: TimeStep  # [T + 1, B], with only the final row's observations


class Collector:
    def __init__(self, envs: VectorEnv, agent: Agent, clip_rewards: bool) -> None:
        self.envs, self._agent, self._clip_rewards = envs, agent, clip_rewards
        self.journal = Journal(envs)
        self.step = jax.jit(self.act_and_record, donate_argnames="actor", compiler_options=IN_ORDER)

    def blank_actor(self, behaviour: Behaviour, sight: Sight, key: Array) -> ActorState:
        recall = Recall.blank(behaviour.network, self.envs.num_envs)
        _, row = jax.eval_shape(self._act, behaviour, recall, sight, key)
        length = self._agent.rollout_length + 1
        rows = jax.tree.map(lambda like: jnp.zeros((length, *like.shape), like.dtype), row)
        return ActorState(recall, key, rows, jnp.int32(0))

    def collect(
        self,
        behaviour: Behaviour,
        state: CollectorState,
        pool: Callable[..., Tree] = lambda *own: own,
    ) -> tuple[CollectorState, Rollout, list[Episode]]:
        """`pool` adds the other hosts' outcomes and final infos to this one's."""
        actor, timestep, tally, _ = state
        timesteps, infos = [timestep], []
        for _ in range(self._agent.rollout_length):
            actor, action = self.step(behaviour, actor, Sight.of(timestep))
            action = np.asarray(action)
            if action.dtype.kind == "f" and not np.isfinite(action).all():
                raise Diverged("an action", tally.steps)
            timestep = self.journal.step(action)
            timesteps.append(TimeStep(None, *timestep[1:]))
            infos += self.envs.final_infos
        # This row also starts the next rollout, and is sent only once.
        timestep = timestep._replace(obs=to_device(timestep.obs))
        outcomes = stack_rows(timesteps)
        tally, episodes = tally.after(
            *pool(TimeStep(None, *(field[1:] for field in outcomes[1:5])), infos)
        )
        rollout = Rollout(actor, outcomes._replace(obs=timestep.obs))
        return CollectorState(actor, timestep, tally), rollout, episodes

    def trajectory(self, behaviour: Behaviour, rollout: Rollout) -> Trajectory:
        """Pure. Compiled with the update, so the final row costs nothing where it is not used."""
        actor, outcomes = rollout
        final_row = jax.tree.map(lambda field: field[-1], outcomes._replace(obs=None))
        sight = Sight.of(final_row._replace(obs=outcomes.obs))
        _, final = self._act(behaviour, actor.recall, sight, actor.key)
        rows = _written(actor.rows, self._agent.rollout_length, final)
        reward = outcomes.reward.clip(-1, 1) if self._clip_rewards else outcomes.reward
        timestep = outcomes._replace(obs=rows.obs, reward=reward)
        return Trajectory(timestep, rows.action, rows.extras, rows.memory, rows.noise)

    def _act(
        self, behaviour: Behaviour, recall: Recall, sight: Sight, key: Array
    ) -> tuple[Recall, Row]:
        network, noise = behaviour.network.sampling(key), None
        # An agent that learns from its own rollouts must see each row just as the actor did.
        if not isinstance(self._agent, ReplayAgent):
            noise = network.noise(key, sight.first.shape)
        after, outputs = perceive(network, behaviour.params, recall, sight, noise)
        action, extras = self._agent.act(outputs, key, behaviour.clock)
        return after, Row(after.frames, action, extras, recall.memory, noise)

    def act_and_record(
        self, behaviour: Behaviour, actor: ActorState, sight: Sight
    ) -> tuple[ActorState, Array]:
        key, act_key = jax.random.split(actor.key)
        recall, row = self._act(behaviour, actor.recall, sight, act_key)
        rows = _written(actor.rows, actor.index, row)
        index = (actor.index + 1) % self._agent.rollout_length
        return ActorState(recall, key, rows, index), row.action


def _written(rows: Row, index: Array, row: Row) -> Row:
    return jax.tree.map(
        lambda old, new: jax.lax.dynamic_update_index_in_dim(old, new, index, 0), rows, row
    )


@jax.jit
def to_device(tree: Tree) -> Tree:
    """Several times faster than `jax.device_put` on small arrays."""
    return jax.tree.map(jnp.copy, tree)
