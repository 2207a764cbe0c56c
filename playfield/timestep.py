"""The data that envs, actors, replay and agents exchange."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any  # NumPy on the host, JAX on the device
Tree: TypeAlias = Any  # nested containers of arrays


class TimeStep(NamedTuple):
    """What a batch of envs shows on arriving at an observation.

    An episode's final observation is a row of its own. The action chosen there is ignored, and
    the next row is the first of a new episode.

        event        last   discount
        termination  True   0
        time limit   True   1
        lost life    False  0    (with --env.life-loss)
    """

    obs: Array
    reward: Array  # for the action that led here
    discount: Array
    first: Array
    last: Array


class Trajectory(NamedTuple):
    """T + 1 consecutive rows of B envs, time-major. The final row is only bootstrapped from."""

    timestep: TimeStep  # obs is [T + 1, B, frame stack, ...]
    action: Array
    extras: dict[str, Array]  # what the agent noted while acting
    memory: Tree  # the network's memory before it saw each row

    @property
    def is_step(self) -> Array:
        """[T, B]: where the env really took the action."""
        return ~self.timestep.last[:-1]


class Episodes(NamedTuple):
    """Finished episodes, cut into `count` pieces of one shape so that nothing recompiles.

    Pieces run backwards in time: a piece ends either on an episode's final row, or on the row
    where the piece before it began.
    """

    count: Array
    piece: Callable[[Array], Trajectory]


class Clock(NamedTuple):
    """How far a run has come, in steps. Every schedule reads this."""

    steps: Array
    budget: Array

    @property
    def remaining(self) -> Array:
        """Falls from 1 to 0 over the run."""
        return (1 - self.steps / self.budget).clip(0, 1)


class Spec(NamedTuple):
    """An env as a network sees it."""

    obs_shape: tuple[int, ...]  # (features,) or (height, width, channels)
    obs_dtype: str
    frame_stack: int
    discrete: bool
    action_size: int  # the number of choices if discrete, else of dimensions

    @property
    def is_image(self) -> bool:
        return len(self.obs_shape) == 3
