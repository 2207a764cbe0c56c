"""An env's observation as a network's arrays, inside compiled code."""

import collections

import jax.numpy as jnp
import numpy as np

from playfield.envs import nesting
from playfield.envs.spaces import Spaces
from playfield.errors import UsageError
from playfield.timestep import Array, Tree
from playfield.usercode import users_code


def encoded(spaces: Spaces, obs: Tree) -> dict[str, Array]:
    space, pieces = spaces.observations.space, collections.defaultdict(list)
    for part in spaces.observations.parts:
        try:
            value = nesting.pick(space, obs, part.path, "observation")
        except ValueError as error:
            raise UsageError(f"{error}.") from None
        pieces[part.name].append(part.convert(shaped(value, part.shape, part.label)))
    return {
        name: jnp.concatenate(pieces[name]).astype(dtype)
        for name, (_, dtype) in spaces.spec.inputs.items()
    }


def shaped(value: Array, shape: tuple[int, ...], label: str) -> Array:
    """A lone number will do for an array of one."""
    with users_code(f"reading {label}"):
        array = jnp.asarray(value)
    if array.shape != shape and not array.size == np.prod(shape) == 1:
        raise UsageError(f"{label} has the shape {array.shape}, not {shape}.")
    return array.reshape(shape)
