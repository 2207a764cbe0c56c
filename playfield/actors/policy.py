"""A trained policy: raw observation in, action for the env out."""

import functools
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from playfield.actors.perception import Recall, perceive
from playfield.actors.seeds import Stream
from playfield.agents import agent_class
from playfield.agents.base import Agent
from playfield.envs.spaces import Spaces
from playfield.errors import UsageError
from playfield.networks.network import Network
from playfield.networks.settings import NetworkSettings
from playfield.networks.standardise import Statistics
from playfield.rundir import arrays
from playfield.rundir.folder import RunFolder
from playfield.timestep import Array, Clock, Tree


class Policy:
    """Acts on one env's observations, in the order in which they come."""

    def __init__(self, agent: Agent, network: Network, params: Tree, spaces: Spaces) -> None:
        self.agent, self.network, self.params, self.spaces = agent, network, params, spaces
        self._key = Stream.EVALUATION_ACTING.key(0)
        self._recall = Recall.blank(network, 1)
        self.reset()

    def reset(self) -> None:
        """Clears the memory. Call it when an episode starts."""
        self._first = np.ones(1, bool)

    def act(self, observation: Any, *, greedy: bool = True) -> Any:
        """The best action, or with `greedy=False` one drawn as at the end of training."""
        inputs = self._inputs(observation)
        self._recall, self._key, action = self.act_on_batch(*inputs, self._key, greedy)
        self._first = np.zeros(1, bool)
        return self.spaces.decode(np.asarray(action))[0]

    def value(self, observation: Any) -> float:
        """The discounted return expected from here. Leaves the memory as it is."""
        value = _value(self.agent, self.network, self.params, *self._inputs(observation))
        if value is None:
            raise UsageError(f"this {self.agent.name} policy has no critic, so it has no value.")
        return float(np.asarray(value)[0])

    def act_on_batch(
        self, recall: Recall, obs: Array, first: Array, key: Array, greedy: bool
    ) -> tuple[Recall, Array, Array]:
        """The next recall and key, and the agent's actions, for encoded observations."""
        return _act(self.agent, greedy, self.network, self.params, recall, obs, first, key)

    def save(self, path: Path) -> None:
        data = {
            "agent": self.agent.name,
            "agent_settings": self.agent.model_dump(),
            "network": self.network.layers.settings.model_dump(),
            "spaces": self.spaces.as_data,
        }
        statistics = self.network.statistics._asdict() if self.network.statistics else {}
        arrays.save(path, data, {"params": self.params, "statistics": statistics})

    def _inputs(self, observation: Any) -> tuple[Recall, np.ndarray, np.ndarray]:
        stack = self.spaces.spec.frame_stack
        shape = self.spaces.observation.shape
        try:
            if stack > 1 and shape and np.shape(observation) == (stack, *shape):
                # Frames that the caller has stacked take the place of our own history.
                frames = np.stack([self.spaces.encode(frame) for frame in observation])[None]
                recall = Recall.blank(self.network, 1) if self._first else self._recall
                recall = recall._replace(frames=np.roll(frames, 1, axis=1))
                return recall, frames[:, -1], np.zeros(1, bool)
            frame = self.spaces.encode(observation)
            if not np.isfinite(frame).all():
                raise ValueError("it holds NaN or infinity")
            return self._recall, frame[None], self._first
        except (LookupError, TypeError, ValueError) as error:
            advice = ""
            if isinstance(observation, tuple) and isinstance(observation[-1], dict):
                advice = " Unpack what reset returns: `observation, info = env.reset()`."
            elif shape == (84, 84):
                advice = " For Atari, use gymnasium.wrappers.AtariPreprocessing."
            raise UsageError(
                f"the observation does not fit {self.spaces.observation}: {error}.{advice}"
            ) from None


def load(run: str | Path, checkpoint: Literal["last", "best"] = "last") -> Policy:
    """A run's policy. It needs neither the env nor its code, and runs nothing from the folder."""
    path = RunFolder.existing(run).policy(checkpoint)
    if not path.exists():
        reason = "needs --eval-every" if checkpoint == "best" else "is first saved after a minute"
        raise UsageError(f"{run} has no {checkpoint} checkpoint, which {reason} in training.")
    data, saved = arrays.load(path)
    saved = jax.device_put(saved)
    agent = agent_class(data["agent"])(**data["agent_settings"])
    spaces = Spaces.from_data(data["spaces"])
    settings = NetworkSettings(**data["network"])
    on_cpu = jax.default_backend() == "cpu"
    network = Network.build(settings, agent.heads(spaces.spec), spaces.spec, on_cpu)
    if "statistics" in saved:
        network = network.replace(statistics=Statistics(**saved["statistics"]))
    return Policy(agent, network, saved["params"], spaces)


@functools.partial(jax.jit, static_argnames=("agent", "greedy"))
def _act(
    agent: Agent,
    greedy: bool,
    network: Network,
    params: Tree,
    recall: Recall,
    obs: Array,
    first: Array,
    key: Array,
) -> tuple[Recall, Array, Array]:
    recall, outputs = perceive(network, params, recall, obs, first)
    if greedy:
        return recall, key, agent.greedy(outputs)
    key, act_key = jax.random.split(key)
    at_the_end = Clock(steps=np.float32("inf"), budget=np.float32(1))
    return recall, key, agent.act(outputs, act_key, at_the_end)[0]


@functools.partial(jax.jit, static_argnames="agent")
def _value(
    agent: Agent, network: Network, params: Tree, recall: Recall, obs: Array, first: Array
) -> Array | None:
    return agent.value(perceive(network, params, recall, obs, first)[1])
