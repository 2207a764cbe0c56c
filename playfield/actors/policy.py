"""A trained policy: raw observation in, action for the env out."""

import functools
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from playfield.actors.perception import Recall, Sight, perceive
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


class Policy:
    """Acts on one env's observations, in the order in which they come."""

    def __init__(
        self, agent: Agent, network: Network, params: Tree, spaces: Spaces, masked: bool
    ) -> None:
        self.agent, self.network, self.params, self.spaces = agent, network, params, spaces
        self.masked = masked  # whether it was trained with action masks
        self._key = Stream.EVALUATION_ACTING.key(0)
        self._recall = Recall.blank(network, 1)
        self.reset()

    def reset(self) -> None:
        """Clears the memory. Call it when an episode starts."""
        self._first = np.ones(1, bool)

    def act(self, observation: Any, *, mask: Any = None, greedy: bool = True) -> Any:
        """The best legal action, or with `greedy=False` one drawn as at the end of training."""
        recall, sight = self._inputs(observation, mask)
        if self.masked and sight.legal is None:
            raise UsageError(
                "this policy was trained with action masks, and could act illegally without one. "
                'Pass mask=info["action_mask"] or mask=env.action_masks().'
            )
        self._recall, self._key, action = self.act_on_batch(recall, sight, self._key, greedy)
        self._first = np.zeros(1, bool)
        return self.spaces.actions.decode(np.asarray(action))[0]

    def value(self, observation: Any, *, mask: Any = None) -> float:
        """The discounted return expected from here. Leaves the memory as it is."""
        value = _value(self.agent, self.network, self.params, *self._inputs(observation, mask))
        if value is None:
            raise UsageError("this policy has no critic, so it has no value.")
        return float(np.asarray(value)[0])

    def act_on_batch(
        self, recall: Recall, sight: Sight, key: Array, greedy: bool
    ) -> tuple[Recall, Array, Array]:
        """The next recall and key, and the agent's actions, for encoded observations."""
        return _act(self.agent, greedy, self.network, self.params, recall, sight, key)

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

    def _inputs(self, observation: Any, mask: Any) -> tuple[Recall, Sight]:
        recall, first = self._recall, self._first
        frames = self._encoded(observation)
        obs = {name: part[-1:] for name, part in frames.items()}
        if len(next(iter(frames.values()))) > 1:
            # Frames that the caller has stacked take the place of our own history.
            recall = Recall.blank(self.network, 1) if first else recall
            history = {name: np.roll(part, 1, axis=0)[None] for name, part in frames.items()}
            recall, first = recall._replace(frames=history), np.zeros(1, bool)
        if mask is None and self.spaces.takes_masks:
            mask = mask_in(observation)
        try:
            legal = None if mask is None else self.spaces.actions.legal(mask)[None]
        except ValueError as error:
            raise UsageError(f"{error}.") from None
        return recall, Sight(obs, first, legal)

    def _encoded(self, observation: Any) -> dict[str, np.ndarray]:
        """A batch of one frame, or of a whole stack."""
        stack, shape = self.spaces.spec.frame_stack, self.spaces.observations.space.shape
        try:
            is_stack = stack > 1 and shape and np.shape(observation) == (stack, *shape)
            return self.spaces.encode(observation if is_stack else [observation])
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
    settings = NetworkSettings(**data["network"])
    on_cpu = jax.default_backend() == "cpu"
    network = Network.build(
        settings, agent.heads(spaces.spec), spaces.spec, on_cpu, trust.may_import(settings.torso)
    ).replace(
        statistics={name: Statistics(**part) for name, part in saved.get("statistics", {}).items()},
        reward_scale=data["reward_scale"],
    )
    return Policy(agent, network, saved["params"], spaces, data["masked"])


@functools.partial(jax.jit, static_argnames=("agent", "greedy"))
def _act(
    agent: Agent,
    greedy: bool,
    network: Network,
    params: Tree,
    recall: Recall,
    sight: Sight,
    key: Array,
) -> tuple[Recall, Array, Array]:
    if greedy:
        recall, outputs = perceive(network, params, recall, sight)
        return recall, key, agent.greedy(outputs)
    key, act_key = jax.random.split(key)
    recall, outputs = perceive(network.sampling(act_key), params, recall, sight)
    at_the_end = Clock(steps=np.float32("inf"), budget=np.float32(1))
    return recall, key, agent.act(outputs, act_key, at_the_end)[0]


@functools.partial(jax.jit, static_argnames="agent")
def _value(agent: Agent, network: Network, params: Tree, recall: Recall, sight: Sight) -> Array:
    value = agent.value(perceive(network, params, recall, sight)[1])
    return value if value is None or network.reward_scale is None else value * network.reward_scale
