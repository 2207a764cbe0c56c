"""Many copies of a JAX env, as pure functions and as a `VectorEnv` around those."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from playfield.envs.jax_envs import JaxEnv
from playfield.envs.settings import EnvSettings
from playfield.envs.spaces import Spaces, mask_in
from playfield.envs.traced import encoded, shaped
from playfield.errors import RunError, UsageError
from playfield.timestep import Array, TimeStep, Tree
from playfield.usercode import users_code

FAULTS = (
    "the observation holds NaN or infinity",
    "the observation has a discrete value that is not in its space",
    "the reward is NaN or infinite",
    "the action mask allows no action, but the episode has not terminated",
)


class EnvState(NamedTuple):
    own: Tree
    age: Array  # steps in this episode
    ended: Array
    seed: Array
    row: Array  # with the seed, it decides all chance


class Chance(NamedTuple):
    """All that is random in a step. It depends on no action, so a rollout's is drawn at once."""

    key: Array  # as raw words
    own: Tree  # where a new episode would start
    timestep: TimeStep


class JaxEnvs:
    reseed_period: int | None = None

    def __init__(self, env: JaxEnv, settings: EnvSettings) -> None:
        settings.refuse(["wrappers", "workers"], "is not for JAX envs")
        with users_code("the env"):
            self.spaces = Spaces(env.observation_space, env.action_space, settings)
        self.env, self.num_envs = env, settings.num_envs
        self.time_limit = settings.max_episode_steps or env.max_episode_steps
        self.final_infos: list[dict[str, float]] = []
        self._start, self._step_once = jax.jit(self.start), jax.jit(self._whole_step)
        if self._constants() != self._constants():
            raise UsageError(
                "the env's reset or step is not pure: it draws from NumPy or `random`, or changes "
                "the env. Such a number would stay the same for ever. Draw from `key`, and keep "
                "all that changes in the state."
            )

    def reset(self, seeds: np.ndarray) -> TimeStep:
        return self._shown(*self._start(seeds))

    def step(self, actions: np.ndarray, orders: np.ndarray | None = None) -> TimeStep:
        timestep = self._shown(*self._step_once(self.state, actions))
        self.final_infos = [{}] * np.count_nonzero(timestep.last)
        return timestep

    def close(self) -> None:
        pass

    def start(self, seeds: Array) -> tuple[EnvState, TimeStep]:
        zeros = jnp.zeros_like(seeds)
        _, own, timestep = jax.vmap(self._chance)(seeds, zeros)
        return EnvState(own, zeros, timestep.last, seeds, zeros), timestep

    def chances(self, state: EnvState, count: int) -> Chance:
        """[count, B], for the next steps."""
        rows = state.row + jnp.arange(1, count + 1)[:, None]
        return jax.vmap(jax.vmap(self._chance), (None, 0))(state.seed, rows)

    def transition(
        self, state: EnvState, actions: Array, chance: Chance
    ) -> tuple[EnvState, TimeStep]:
        return jax.vmap(self._transition)(state, actions, chance)

    def faults(self, rows: TimeStep, obs: Tree) -> Array:
        """For each row and env: 0, or 1 more than an index into `FAULTS`. Pure, or on the host."""

        def anywhere(flags: Array) -> Array:
            return flags.reshape(*rows.last.shape, -1).any(-1)

        counts, fine = np.array(self.spaces.spec.categories), rows.last & False
        floats = [part for part in obs.values() if part.dtype.kind == "f"]
        indices = obs.get("categories")
        found = (
            sum((anywhere(~(abs(part) < np.inf)) for part in floats), fine) > 0,
            fine if indices is None else anywhere((indices < 0) | (indices >= counts)),
            ~(abs(rows.reward) < np.inf),
            fine if rows.legal is None else ~self.spaces.actions.allows_some(rows.legal),
        )
        code = fine * 0
        for number, flags in reversed(list(enumerate(found, 1))):
            code = code * ~flags + number * flags
        return code

    def _constants(self) -> list[bytes]:
        """The numbers that one tracing of a reset and a step fixes."""
        spec = self.spaces.spec
        size = len(spec.choices) + spec.amounts
        action = np.int32(0) if spec.is_one_choice else np.zeros(size, np.float32)

        def once(zero: Array) -> Tree:
            chance = self._chance(zero, zero)
            return self._transition(
                EnvState(chance.own, zero, zero > 0, zero, zero), action, chance
            )

        traced = jax.make_jaxpr(once)(np.int32(0))
        inputs = [
            *traced.jaxpr.outvars,
            *(each for step in traced.jaxpr.eqns for each in step.invars),
        ]
        numbers = [*traced.consts, *(each.val for each in inputs if isinstance(each, Literal))]
        return [np.asarray(each).tobytes() for each in numbers if not _is_key(each)]

    def _whole_step(self, state: EnvState, actions: Array) -> tuple[EnvState, TimeStep]:
        return self.transition(state, actions, jax.tree.map(lambda x: x[0], self.chances(state, 1)))

    def _shown(self, state: EnvState, timestep: TimeStep) -> TimeStep:
        self.state, timestep = state, jax.tree.map(np.array, timestep)
        if (faults := self.faults(timestep, timestep.obs)).any():
            env = faults.nonzero()[0][0]
            raise RunError(
                f"env {env}, step {state.age[env]} of its episode: {FAULTS[faults[env] - 1]}."
            )
        return timestep._replace(reward=timestep.reward.astype(np.float64))

    def _chance(self, seed: Array, row: Array) -> Chance:
        reset_key, key = jax.random.split(jax.random.fold_in(jax.random.key(seed), row))
        with users_code("the env's reset"):
            own, obs = _unpacked(self.env.reset(reset_key), "reset", "state", "observation")
        # Python's numbers are weakly typed, and a compiled loop's types must stay the same.
        own = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), own)
        return Chance(jax.random.key_data(key), own, self._timestep(obs, 0, False, False, True))

    def _transition(
        self, state: EnvState, action: Array, chance: Chance
    ) -> tuple[EnvState, TimeStep]:
        with users_code("the env's step"):
            key = jax.random.wrap_key_data(chance.key)
            result = self.env.step(state.own, self.spaces.actions.decode_traced(action), key)
        own, obs, reward, ended = _unpacked(
            result, "step", "state", "observation", "reward", "terminated"
        )
        if (shapes := jax.tree.map(jnp.shape, own)) != (
            before := jax.tree.map(jnp.shape, state.own)
        ):
            raise UsageError(
                f"the env's reset gives a state of the shape {before}, and step {shapes}."
            )
        age = state.age + 1
        is_cut = self.time_limit is not None and age >= self.time_limit
        stepped = own, age, self._timestep(obs, reward, ended, is_cut, False)
        own, age, timestep = jax.tree.map(
            lambda fresh, other: jnp.where(state.ended, fresh, other),
            (chance.own, 0, chance.timestep),
            stepped,
        )
        if (kinds := jax.tree.map(jnp.result_type, own)) != (
            before := jax.tree.map(jnp.result_type, state.own)
        ):
            raise UsageError(
                f"the env's reset gives a state of the type {before}, and step {kinds}."
            )
        return EnvState(own, age, timestep.last, state.seed, state.row + 1), timestep

    def _timestep(
        self, obs: Tree, reward: Array, ended: Array, is_cut: Array, first: bool
    ) -> TimeStep:
        if (ended := shaped(ended, (), "terminated")).dtype.kind == "f":
            raise UsageError(
                "terminated is a float. A JAX env's step returns (state, observation, reward, "
                "terminated), and the last is a bool."
            )
        ended = ended.astype(bool)
        legal = mask_in(obs) if self.spaces.takes_masks else None
        if legal is not None:  # at a terminal state, where nothing is chosen, all is legal
            legal = (
                shaped(legal, (sum(self.spaces.spec.choices),), "the action mask") != 0
            ) | ended
        reward = shaped(reward, (), "the reward").astype(jnp.float32)
        discount = (~ended).astype(jnp.float32)
        return TimeStep(
            encoded(self.spaces, obs), reward, discount, jnp.bool(first), ended | is_cut, legal
        )


def _is_key(value: Array) -> bool:
    return jnp.issubdtype(jnp.result_type(value), jax.dtypes.prng_key)


def _unpacked(result: Tree, method: str, *names: str) -> Tree:
    if not isinstance(result, tuple) or len(result) != len(names):
        raise UsageError(f"a JAX env's {method} must return ({', '.join(names)}).")
    return result
