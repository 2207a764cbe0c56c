"""A whole greedy policy as one ONNX model, and the check that it acts as `Policy` does."""

import copy
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import onnxruntime
from gymnasium import spaces

from playfield.actors.perception import Recall, Sight, perceive
from playfield.actors.policy import Policy
from playfield.envs import nesting, traced
from playfield.envs.spaces import MASK_NAMES
from playfield.errors import RunError
from playfield.shipping.onnx_graph import Port, as_onnx
from playfield.timestep import Array

CHECKED_STEPS, CHECKED_EPISODE = 200, 25
MOST_TIES = 0.01  # the share of actions that rounding may tip the other way
TOLERANCE = 1e-3


class OnnxPolicy:
    """Every input and output has a leading axis of `batch` envs."""

    def __init__(self, policy: Policy, batch: int) -> None:
        self._policy, self._batch, self._spaces = policy, batch, policy.spaces
        observations = self._spaces.observations
        self._leaves = dict(nesting.leaves(observations.space, "observation"))
        self._seen = {_name("observation", part.path): part.path for part in observations.parts}
        self._actions = dict(nesting.leaves(self._spaces.actions.space, "action"))
        self.inputs = {name: self._port(self._leaves[path]) for name, path in self._seen.items()}
        self.outputs = {
            _name("action", path): self._port(leaf) for path, leaf in self._actions.items()
        }

        self._mask = None
        if policy.masked:
            held = (_name("observation", (key,)) for key in MASK_NAMES)
            self._mask = next((name for name in held if name in self.inputs), "action_mask")
            flags = Port((batch, sum(self._spaces.spec.choices)), np.dtype(bool))
            self.inputs.setdefault(self._mask, flags)

        self._blank = Recall.blank(policy.network, batch)
        newest = jax.tree.map(lambda frames: frames[:, -1], self._blank.frames)
        sight = Sight(newest, np.ones(batch, bool), None)
        if (liking := policy.thoughts(self._blank, sight).preferences) is not None:
            self.outputs["preferences"] = Port(liking.shape, liking.dtype)
        self._has_stack = self._spaces.spec.frame_stack > 1
        kept, self._kept_structure = jax.tree.flatten(self._kept(self._blank))
        self._states = {
            f"state_{index}": Port(leaf.shape, leaf.dtype) for index, leaf in enumerate(kept)
        }
        if self._states:
            self.inputs |= {"first": Port((batch,), np.dtype(bool))} | self._states
            self.outputs |= {f"next_{name}": port for name, port in self._states.items()}
        self.model = as_onnx(self._act, self.inputs, self.outputs).SerializeToString()

    def check(self) -> None:
        """On made-up observations, since the env may not be at hand."""
        try:
            session = onnxruntime.InferenceSession(self.model, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no other base
            raise RunError(f"onnxruntime cannot run this network: {error!s:.300}") from None
        feed = {name: np.zeros(*port) for name, port in self.inputs.items()}
        rng, ties = np.random.default_rng(0), []
        self._policy.reset()
        for step in range(max(CHECKED_STEPS // self._batch, 2 * CHECKED_EPISODE)):
            first = np.full(self._batch, step % CHECKED_EPISODE == 0)
            feed |= self._made_up(rng) | ({"first": first} if self._states else {})
            results = dict(zip(self.outputs, session.run(None, feed), strict=True))
            for name, wanted in self._wanted(feed, first).items():
                is_float = wanted.dtype.kind == "f"
                tolerance = is_float * TOLERANCE * abs(wanted[np.isfinite(wanted)]).max(initial=1)
                is_off = ~np.isclose(results[name], wanted, 0, tolerance)
                if is_float and is_off.any():
                    raise _differs(name)
                ties += [] if is_float else [is_off.mean()]
            feed |= {name: results[f"next_{name}"] for name in self._states}
        if sum(ties) > MOST_TIES * len(ties):
            raise _differs("choices")

    def _wanted(self, feed: Mapping[str, Array], first: np.ndarray) -> dict[str, np.ndarray]:
        """What `Policy` gives, by the name of the output."""
        envs, masks = range(self._batch), self._mask and feed[self._mask]
        rows = [self._observation({name: feed[name][env] for name in self._seen}) for env in envs]
        wanted = {}
        if "preferences" in self.outputs:
            inputs = self._policy.inputs(
                rows, [None for _ in envs] if masks is None else masks, first
            )
            wanted["preferences"] = np.asarray(self._policy.thoughts(*inputs).preferences)
        return wanted | self._by_name(self._policy.act_batch(rows, first=first, masks=masks))

    def _by_name(self, actions: Any) -> dict[str, Array]:
        space = self._spaces.actions.space
        return {
            _name("action", at): nesting.pick(space, actions, at, "action") for at in self._actions
        }

    def _act(self, *arrays: Array) -> list[Array]:
        given, policy = dict(zip(self.inputs, arrays, strict=True)), self._policy
        network = policy.network.replace(layers=policy.network.layers.clone(on_cpu=False))
        obs = jax.vmap(lambda row: traced.encoded(self._spaces, self._observation(row)))(
            {name: given[name] for name in self._seen}
        )
        legal = self._mask and given[self._mask].reshape(self._batch, -1) != 0
        frames, memory = jax.tree.unflatten(
            self._kept_structure, [given[name] for name in self._states]
        )
        sight = Sight(obs, given.get("first", np.ones(self._batch, bool)), legal)
        recall, outputs = perceive(
            network, policy.params, Recall(frames or self._blank.frames, memory), sight
        )
        actions = jax.vmap(self._spaces.actions.decode_traced)(policy.agent.greedy(outputs))
        preferences = policy.agent.preferences(outputs)
        return jax.tree.leaves([*self._by_name(actions).values(), preferences, self._kept(recall)])

    def _kept(self, recall: Recall) -> Recall:
        return recall if self._has_stack else recall._replace(frames=None)

    def _observation(self, row: Mapping[str, Array]) -> Any:
        leaves = (row.get(_name("observation", path)) for path in self._leaves)
        return nesting.build(self._spaces.observations.space, leaves.__next__)

    def _made_up(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Numbers are drawn near those seen in training, where the network is not saturated."""
        made, statistics = {}, self._policy.network.statistics.get("numbers")
        for name, part in zip(self._seen, self._spaces.observations.parts, strict=True):
            if statistics and part.name == "numbers":
                mean, variance = (np.asarray(each)[part.columns] for each in statistics[:2])
                drawn = rng.normal(mean, variance**0.5, (self._batch, len(mean)))
            else:
                leaf = copy.copy(self._leaves[part.path])
                leaf.seed(int(rng.integers(2**31)))
                drawn = np.array([leaf.sample() for _ in range(self._batch)])
            made[name] = drawn
        if self._mask:
            weights = [rng.random((self._batch, count)) for count in self._spaces.spec.choices]
            made[self._mask] = np.hstack([each >= each.mean(1, keepdims=True) for each in weights])
        return {
            name: array.reshape(self.inputs[name].shape).astype(self.inputs[name].dtype)
            for name, array in made.items()
        }

    def _port(self, leaf: spaces.Space) -> Port:
        return Port((self._batch, *(leaf.shape or ())), np.dtype(leaf.dtype))


def _name(root: str, path: nesting.Path) -> str:
    return ".".join([root, *map(str, path)])


def _differs(what: str) -> RunError:
    return RunError(f"the ONNX model differs from the policy in its {what}, so it was not kept.")
