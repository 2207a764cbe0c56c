"""From stored observations to the floats that a torso takes."""

import jax
import jax.numpy as jnp
import numpy as np

from playfield.networks.standardise import Statistics
from playfield.timestep import Array, Spec

STILL_GAIN = 0.3


def as_inputs(
    spec: Spec, statistics: dict[str, Statistics], obs: dict[str, Array], motion: bool
) -> dict[str, Array]:
    """[T, B, frame stack, ...] -> [T * B, ...]: each image, and a "vector" of all the rest."""
    inputs = {}
    for name, image in spec.named_images.items():
        if statistics and motion:
            inputs[name] = _motion(statistics[name], obs[name], resolution=image.span / 255)
        elif statistics:
            inputs[name] = statistics[name].standardise(obs[name], resolution=image.span / 255)
        else:
            inputs[name] = obs[name] * jnp.float32(1 / image.span)
    rest = []
    if spec.numbers:
        numbers = obs["numbers"]
        rest.append(statistics["numbers"].standardise(numbers) if statistics else numbers)
    if spec.categories:
        rest.append(_one_hot(obs["categories"], spec.categories))
    if rest:
        inputs["vector"] = jnp.concatenate(rest, -1)
    return {name: _stack_side_by_side(array) for name, array in inputs.items()}


def shifted(inputs: dict[str, Array], pixels: int, noise: Array) -> dict[str, Array]:
    """Moves each row's images by its own key, repeating their edges (Yarats et al., 2021)."""

    def move(image: Array, key: Array) -> Array:
        padded = jnp.pad(image, [(pixels, pixels), (pixels, pixels), (0, 0)], "edge")
        top, left = jax.random.randint(key, (2,), 0, 2 * pixels + 1)
        return jax.lax.dynamic_slice(padded, (top, left, 0), image.shape)

    return {
        name: array if name == "vector" else jax.vmap(move)(array, noise)
        for name, array in inputs.items()
    }


def _motion(statistics: Statistics, frames: Array, resolution: float) -> Array:
    """A small thing that moves is otherwise lost among large things that are merely unusual."""
    is_still = np.arange(frames.shape[2]).reshape(-1, 1, 1, 1) == frames.shape[2] - 1
    # Joined first and apart, or a CPU would not vectorise the arithmetic.
    later = jax.lax.optimization_barrier(jnp.concatenate([frames[:, :, 1:], frames[:, :, -1:]], 2))
    changes = later - jnp.where(is_still, statistics.mean, frames)
    gain = np.where(is_still, STILL_GAIN, 1).astype(np.float32)
    return gain * statistics.in_deviations(changes, resolution)


def _one_hot(indices: Array, counts: tuple[int, ...]) -> Array:
    """[..., len(counts)] -> [..., sum(counts)]."""
    owner = np.repeat(np.arange(len(counts)), counts)
    value = np.concatenate([np.arange(count) for count in counts])
    return (indices[..., owner] == value).astype(jnp.float32)


def _stack_side_by_side(array: Array) -> Array:
    array = jax.lax.collapse(jnp.moveaxis(array, 2, -2), array.ndim - 2)
    return jax.lax.collapse(array, 0, 2)
