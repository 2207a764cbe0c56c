"""The one gradient step that every agent takes, and its settings."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax

from playfield.settings import BelowOne, Positive, Settings, Weight
from playfield.timestep import Array, Clock, Tree

Optimiser = Literal["adam", "radam", "rmsprop", "sgd"]
type Metrics = dict[str, Array]  # scalars by their tag in TensorBoard, and any "priority"


class AgentState(NamedTuple):
    params: Tree
    optimiser: Tree
    extra: Tree = None  # whatever else the update rule keeps


class Descent(Settings):
    learning_rate: Positive = 1e-3
    """The optimiser's step size, before the schedule."""
    schedule: Literal["constant", "linear", "cosine"] = "linear"
    """Whether the learning rate stays, or falls to 0 over the run."""
    warm_up: BelowOne = 0.0
    """The share of the run over which the learning rate first rises from 0."""
    optimiser: Optimiser = "adam"
    """RMSprop has its epsilon inside the root, as in TensorFlow."""
    optimiser_epsilon: Positive = 1e-5
    """Keeps the optimiser from dividing by zero."""
    rmsprop_start: Weight = 1.0
    """RMSprop's first guess at the mean squared gradient."""
    momentum: BelowOne = 0.9
    """SGD's momentum, and the decay of Adam's and RAdam's mean gradient."""
    max_grad_norm: Weight = 0.5
    """Gradients are scaled down to this norm; 0 turns that off."""
    l1: Weight = 0.0
    """Adds this times the sum of absolute weights to the loss."""
    l2: Weight = 0.0
    """Adds this times half the sum of squared weights to the loss."""

    def idle(self) -> dict[str, str]:
        if self.optimiser == "rmsprop":
            return {"momentum": "another --agent.optimiser than rmsprop"}
        idle = {"rmsprop_start": "--agent.optimiser rmsprop"}
        if self.optimiser == "sgd":
            idle["optimiser_epsilon"] = "another --agent.optimiser than sgd"
        return idle

    def descend(self, state: AgentState, grads: Tree, clock: Clock) -> tuple[AgentState, Metrics]:
        """One step of the optimiser."""
        if self.l1 or self.l2:
            grads = jax.tree.map_with_path(self._penalised, grads, state.params)
        norm = optax.tree.norm(grads)
        if self.max_grad_norm:
            grads = optax.tree.scale(
                self.max_grad_norm / jnp.maximum(norm, self.max_grad_norm), grads
            )
        rate = self._rate(clock)
        directions, optimiser = self._optimiser().update(grads, state.optimiser)
        params = optax.tree.add_scale(state.params, -rate, directions)
        metrics = {"train/gradient_norm": norm, "train/learning_rate": jnp.float32(rate)}
        return state._replace(params=params, optimiser=optimiser), metrics

    def _penalised(self, path: jax.tree_util.KeyPath, grad: Array, weights: Array) -> Array:
        """Spares biases, gains and noise, and a layer with no gradient, such as a frozen one."""
        name = jax.tree_util.keystr(path[-1:], simple=True)
        if weights.ndim < 2 or name.startswith("bias") or name.endswith("sigma"):
            return grad
        return grad + grad.any() * (self.l1 * jnp.sign(weights) + self.l2 * weights)

    def _rate(self, clock: Clock) -> Array:
        share = share_left(self.schedule, clock)
        if self.warm_up:
            share *= jnp.minimum((1 - clock.remaining) / self.warm_up, 1)
        return self.learning_rate * share

    def _optimiser(self) -> optax.GradientTransformation:
        if self.optimiser == "sgd":
            return optax.trace(self.momentum)
        if self.optimiser == "rmsprop":
            return optax.scale_by_rms(0.99, self.optimiser_epsilon, self.rmsprop_start)
        scale = optax.scale_by_radam if self.optimiser == "radam" else optax.scale_by_adam
        return scale(self.momentum, eps=self.optimiser_epsilon)


def share_left(schedule: str, clock: Clock) -> Array:
    """How much of its first value a setting on this schedule has now."""
    return {
        "constant": 1.0,
        "linear": clock.remaining,
        "cosine": jnp.sin(jnp.pi / 2 * clock.remaining) ** 2,
    }[schedule]
