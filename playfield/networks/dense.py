"""Dense layers, and the choices that every layer of a torso shares."""

import dataclasses
import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from playfield.timestep import Array

NOISE_AT_START = 0.5  # sigma_0


def _traced_once(init: nn.initializers.Initializer) -> nn.initializers.Initializer:
    """Flax traces an initialiser in every call of a layer, which slows every start."""
    return jax.jit(init, static_argnums=(1, 2))


@functools.cache
def orthogonal(gain: float) -> nn.initializers.Initializer:
    return _traced_once(nn.initializers.orthogonal(gain))


INITIALISERS = {
    "orthogonal": orthogonal(2**0.5),
    "he": _traced_once(nn.initializers.he_normal()),
    "glorot": _traced_once(nn.initializers.glorot_uniform()),
    "lecun": _traced_once(nn.initializers.lecun_normal()),
}


class NoisyDense(nn.Dense):
    """Factorised noise on the weights (Fortunato et al., 2018), or none without a key."""

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        size = inputs.shape[-1]
        start = nn.initializers.constant(NOISE_AT_START / size**0.5, jnp.float32)
        kernel_sigma = self.param("kernel_sigma", start, (size, self.features))
        bias_sigma = self.param("bias_sigma", start, (self.features,))
        mean = super().__call__(inputs)
        if not self.has_rng("sample"):
            return mean
        noise = jax.random.normal(self.make_rng("sample"), (size + self.features,))
        into, out = jnp.split(jnp.sign(noise) * jnp.sqrt(abs(noise)), [size])
        # Equations 10 and 11, without building the noisy matrix.
        return mean + ((inputs * into) @ kernel_sigma + bias_sigma) * out


@dataclasses.dataclass(frozen=True)
class Style:
    activation: Callable[[Array], Array] = nn.relu
    init: nn.initializers.Initializer = INITIALISERS["orthogonal"]
    layer_norm: bool = False
    dropout: float = 0.0
    noisy: bool = False

    def nonlinearity(self) -> Callable[[Array], Array]:
        """For one layer. It holds parameters where it normalises."""
        norm = nn.LayerNorm() if self.layer_norm else lambda inputs: inputs
        return lambda inputs: self.activation(norm(inputs))


class MLP(nn.Module):
    widths: tuple[int, ...]
    style: Style = Style()
    bias: float = 0.0

    @nn.compact
    def __call__(self, features: Array, noise: Array = None) -> Array:
        """`noise` has a key for each row, so that a row can be given the same dropout again."""
        bias_init = nn.initializers.constant(self.bias, jnp.float32)
        for index, width in enumerate(self.widths):
            layer = (NoisyDense if self.style.noisy else nn.Dense)(
                width, kernel_init=self.style.init, bias_init=bias_init, name=f"Dense_{index}"
            )
            features = self.style.nonlinearity()(layer(features))
            if self.style.dropout and noise is not None:
                dropout = nn.Dropout(self.style.dropout, deterministic=False, parent=None)
                drop = jax.vmap(functools.partial(dropout.apply, {}))
                features = drop(features, rng=branched(noise, index))
        return features


def branched(noise: Array, index: int) -> Array:
    """Independent keys for each index."""
    return None if noise is None else jax.vmap(jax.random.fold_in, (0, None))(noise, index)
