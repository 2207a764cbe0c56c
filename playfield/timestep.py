"""The data that envs, actors, replay and agents exchange."""

from collections.abc import Callable
from typing import Any, NamedTuple

type Array = Any  # NumPy on the host, JAX on the device
type Tree = Any  # nested containers of arrays


class TimeStep(NamedTuple):
    """What a batch of envs shows on arriving at an observation.

    An episode's final observation is a row of its own. The action chosen there is ignored, and
    the next row is the first of a new episode.

        event        last   discount
        termination  True   0
        time limit   True   1
        lost life    False  0    (with --env.life-loss)
    """

    obs: Tree  # arrays by name, as `Spec.inputs` lists them
    reward: Array  # for the action that led here
    discount: Array
    first: Array
    last: Array
    legal: Array = None  # the env's action mask, if it has one


class Trajectory(NamedTuple):
    """T + 1 consecutive rows of B envs, time-major. The final row is only bootstrapped from."""

    timestep: TimeStep  # each part of obs is [T + 1, B, frame stack, ...]
    action: Array
    extras: dict[str, Array]  # what the agent noted while acting
    memory: Tree  # the network's memory before it saw each row
    noise: Array = None  # a key for each row's dropout and shift, if the network has them

    @property
    def is_step(self) -> Array:
        """[T, B]: where the env really took the action."""
        return ~self.timestep.last[:-1]

    def loaded(self) -> Trajectory:
        """Replay gives a function in place of `obs`, so that rows can be picked before it reads."""
        obs = self.timestep.obs
        return self._replace(timestep=self.timestep._replace(obs=obs())) if callable(obs) else self


class Past(NamedTuple):
    """A memory that is a window on recent rows. Replay stores each once, as it does frames."""

    rows: Array  # [B, window, features], oldest first
    count: Array  # [B]: how many of the newest belong to this episode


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


class Image(NamedTuple):
    shape: tuple[int, int, int]  # height, width, channels
    dtype: str
    span: float  # from black to white


class Spec(NamedTuple):
    """An env as a network sees it.

    A lone choice is acted on with an int32. Any other action is a float32 vector: the index of
    each choice, and then the amounts, where -1 to 1 covers a bounded range.
    """

    images: tuple[Image, ...]
    numbers: int
    categories: tuple[int, ...]  # how many values each discrete observation has
    frame_stack: int
    choices: tuple[int, ...]  # how many values each discrete action has
    amounts: int  # continuous actions
    is_bounded: bool = True  # whether every amount has two bounds

    @property
    def is_one_choice(self) -> bool:
        return len(self.choices) == 1 and not self.amounts

    @property
    def named_images(self) -> dict[str, Image]:
        return {f"image_{index}": image for index, image in enumerate(self.images)}

    @property
    def inputs(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """The shape and dtype of each array in an observation."""
        inputs: dict[str, tuple[tuple[int, ...], str]] = {
            name: (image.shape, image.dtype) for name, image in self.named_images.items()
        }
        if self.numbers:
            inputs["numbers"] = (self.numbers,), "float32"
        if self.categories:
            inputs["categories"] = (len(self.categories),), "int32"
        return inputs
