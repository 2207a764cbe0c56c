"""A trained policy: raw observation in, action for the env out."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import jax
import numpy as np
from gymnasium.vector import utils as batches

from playfield.actors.perception import IN_ORDER, Recall, Sight, perceive
from playfield.actors.seeds import Stream
from playfield.agents import agent_class, agent_name
from playfield.agents.base import Agent
from playfield.envs.spaces import Spaces, mask_in
from playfield.errors import UsageError
from playfield.networks.network import Network
from playfield.networks.settings import NetworkSettings
from playfield.networks.standardise import Statistics
from playfield.rundir import arrays, trust
from playfield.rundir.folder import RunFolder
from playfield.timestep import Array, Clock, Tree


class Thoughts(NamedTuple):
    value: Array  # in the env's rewards
    preferences: Array


class Policy:
    """Acts on one env's observations, or on a batch of envs', in the order in which they come."""

    def __init__(
        self, agent: Agent, network: Network, params: Tree, spaces: Spaces, masked: bool
    ) -> None:
        self.agent, self.network, self.params, self.spaces = agent, network, params, spaces
        self.masked = masked  # whether it was trained with action masks
        self._weights, structure = jax.tree.flatten((network, params))
        self._programs = _programs(agent, structure)
        self._key = Stream.EVALUATION_ACTING.key(0)
        self._blank = functools.lru_cache(4)(functools.partial(Recall.blank, network))
        self._has_history = network.has_memory or spaces.spec.frame_stack > 1
        self.reset()

    def reset(self) -> None:
        """Clears the memory. Call it when an episode starts."""
        self._recall: Recall | None = None
        self._count = 0  # of the envs that it is for

    def act(self, observation: Any, *, mask: Any = None, greedy: bool = True) -> Any:
        """The best legal action, or with `greedy=False` one drawn as at the end of training."""
        return self._act([observation], [mask], False, greedy)[0]

    def act_batch(
        self, observations: Any, *, first: Any = False, masks: Any = None, greedy: bool = True
    ) -> Any:
        """Actions for a vector env's `step`, from its observations or from a list of single ones.

        `first` flags the envs whose observation starts an episode, and clears their memory.
        """
        observations = _unbatched(self.spaces.observations.space, observations)
        masks = [None] * len(observations) if masks is None else masks
        if len(masks) != len(observations) or np.shape(first) not in ((), (len(masks),)):
            raise UsageError(f"first and masks need an entry for each of {len(observations)} envs.")
        actions, space = self._act(observations, masks, first, greedy), self.spaces.actions.space
        batch: Any = batches.create_empty_array(space, len(actions))
        return batches.concatenate(space, actions, batch)

    def value(self, observation: Any, *, mask: Any = None) -> float:
        """The discounted return expected from here. Leaves the memory as it is."""
        value = self.thoughts(*self.inputs([observation], [mask], False)).value
        if value is None:
            raise UsageError("this policy has no critic, so it has no value.")
        return float(np.asarray(value)[0])

    def step(
        self, recall: Recall, sight: Sight, key: Array, greedy: bool
    ) -> tuple[Recall, Array, Array]:
        """The next recall and key, and the agent's actions, for encoded observations."""
        if not greedy:
            return self._programs.sample(self._weights, recall, sight, key)
        recall, action = self._programs.choose(self._weights, recall, sight)
        return recall, key, action

    def thoughts(self, recall: Recall, sight: Sight) -> Thoughts:
        return self._programs.think(self._weights, recall, sight)

    def save(self, path: Path, score: float | None = None) -> None:
        scale = self.network.reward_scale
        data = {
            "agent": agent_name(type(self.agent)),
            "agent_settings": self.agent.model_dump(mode="json"),
            "network": self.network.layers.settings.model_dump(),
            "spaces": self.spaces.as_data,
            "masked": self.masked,
            "score": score,
            "reward_scale": None if scale is None else float(scale),
        }
        statistics = {name: part._asdict() for name, part in self.network.statistics.items()}
        arrays.save(path, data, {"params": self.params, "statistics": statistics})

    def _act(
        self, observations: Sequence[Any], masks: Sequence[Any], first: Any, greedy: bool
    ) -> Sequence[Any]:
        recall, sight = self.inputs(observations, masks, first)
        if self.masked and sight.legal is None:
            raise UsageError(
                "this policy was trained with action masks, and could act illegally without one. "
                'Pass mask=info["action_mask"] or mask=env.action_masks().'
            )
        recall, self._key, action = self.step(recall, sight, self._key, greedy)
        if self._has_history:
            self._recall, self._count = recall, len(observations)
        return self.spaces.actions.decode(np.asarray(action))

    def inputs(
        self, observations: Sequence[Any], masks: Sequence[Any], first: Any
    ) -> tuple[Recall, Sight]:
        count, legal = len(observations), None
        if self._recall and count != self._count:
            raise UsageError(
                f"the policy remembers {self._count} envs, and got {count}. Call reset() first."
            )
        obs = self._encoded(observations)
        if self.spaces.takes_masks and masks[0] is None:
            masks = [mask_in(observation) for observation in observations]
        try:
            if masks[0] is not None:
                legal = np.array([self.spaces.actions.legal(mask) for mask in masks])
        except ValueError as error:
            raise UsageError(f"{error}.") from None
        first = np.full(count, first if self._recall else True, bool)
        return self._recall or self._blank(count), Sight(obs, first, legal)

    def _encoded(self, observations: Sequence[Any]) -> dict[str, np.ndarray]:
        """Each observation is one frame, or a whole stack."""
        stack, shape = self.spaces.spec.frame_stack, self.spaces.observations.space.shape
        observation = observations[0]
        try:
            if not (stack > 1 and shape and np.shape(observation) == (stack, *shape)):
                return self.spaces.encode(observations)
            stacks = [self.spaces.encode(frames) for frames in observations]
            return {name: np.array([each[name] for each in stacks]) for name in stacks[0]}
        except ValueError as error:
            advice = ""
            if isinstance(observation, tuple) and observation and isinstance(observation[-1], dict):
                advice = " Unpack what reset returns: `observation, info = env.reset()`."
            elif shape == (84, 84):
                advice = " For Atari, use gymnasium.wrappers.AtariPreprocessing."
            raise UsageError(f"{error}.{advice}") from None


def load(run: str | Path, checkpoint: Literal["last", "best"] = "last") -> Policy:
    """A run's policy. It needs neither the env nor its code, and runs nothing from the folder.

    An agent or torso of the user's own is imported only if they have trained with it here.
    """
    data, saved = arrays.load(RunFolder.existing(run).saved_policy(checkpoint))
    saved = jax.device_put(saved)
    agent = agent_class(data["agent"], trust.may_import(data["agent"]))(**data["agent_settings"])
    spaces = Spaces.from_data(data["spaces"])
    settings = NetworkSettings(**data["network"] | {"precision": "float32"})
    on_cpu = jax.default_backend() == "cpu"
    network = Network.build(
        settings, agent.heads(spaces.spec), spaces.spec, on_cpu, trust.may_import(settings.torso)
    ).replace(
        statistics={name: Statistics(**part) for name, part in saved.get("statistics", {}).items()},
        reward_scale=jax.device_put(data["reward_scale"]),
    )
    return Policy(agent, network, saved["params"], spaces, data["masked"])


def _unbatched(space: gym.Space, observations: Any) -> list[Any]:
    if isinstance(observations, np.ndarray) and observations.shape == space.shape:
        raise UsageError("this is one observation, with no axis of envs. Use act() for it.")
    try:
        if isinstance(observations, list | np.ndarray):
            each = list(observations)
        else:
            each = list(batches.iterate(batches.batch_space(space), observations))
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(f"the observations are not a batch from {space} ({error!r}).") from None
    if not each:
        raise UsageError("the batch of observations is empty.")
    return each


class _Programs:
    """Compiled for one agent and network. They take its arrays as a list, which passes fastest."""

    def __init__(self, agent: Agent, structure: Any) -> None:
        self._agent, self._joined = agent, structure.unflatten
        self.choose = jax.jit(self._choose, compiler_options=IN_ORDER)
        self.sample = jax.jit(self._sample, compiler_options=IN_ORDER)
        self.think = jax.jit(self._think)

    def _choose(self, weights: list[Array], recall: Recall, sight: Sight) -> tuple[Recall, Array]:
        network, params = self._joined(weights)
        recall, outputs = perceive(network, params, recall, sight)
        return recall, self._agent.greedy(outputs)

    def _sample(
        self, weights: list[Array], recall: Recall, sight: Sight, key: Array
    ) -> tuple[Recall, Array, Array]:
        (network, params), (key, act_key) = self._joined(weights), jax.random.split(key)
        recall, outputs = perceive(network.sampling(act_key), params, recall, sight)
        at_the_end = Clock(steps=np.float32("inf"), budget=np.float32(1))
        return recall, key, self._agent.act(outputs, act_key, at_the_end)[0]

    def _think(self, weights: list[Array], recall: Recall, sight: Sight) -> Thoughts:
        network, params = self._joined(weights)
        outputs = perceive(network, params, recall, sight)[1]
        value = self._agent.value(outputs)
        if value is not None and network.reward_scale is not None:
            value *= network.reward_scale
        return Thoughts(value, self._agent.preferences(outputs))


_programs = functools.lru_cache(32)(_Programs)
