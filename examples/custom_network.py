"""A torso of your own.

playfield train ppo CartPole-v1 --network.torso examples/custom_network.py:Residual
"""

import flax.linen as nn
import jax


class Residual(nn.Module):
    """Takes a batch of standardised inputs, and gives a batch of features."""

    width: int = 64
    blocks: int = 1

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        features = nn.Dense(self.width)(inputs.reshape(len(inputs), -1))
        for _ in range(self.blocks):
            hidden = nn.relu(nn.Dense(self.width)(nn.LayerNorm()(features)))
            features += nn.Dense(self.width)(hidden)
        return nn.LayerNorm()(features)
