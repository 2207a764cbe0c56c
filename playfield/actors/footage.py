"""Pictures of a policy at play, one for each step."""

from collections.abc import Callable

import jax
import numpy as np
import PIL.Image

from playfield.actors.evaluation import Evaluation, play_episodes
from playfield.actors.panel import Panel
from playfield.actors.perception import Recall, Sight
from playfield.actors.policy import Policy
from playfield.envs.screens import Screen
from playfield.timestep import TimeStep

SMALLEST_SIDE = 400  # of the longer one. Smaller pictures are enlarged, by a whole factor


def film(
    policy: Policy,
    screen: Screen,
    take: Callable[[PIL.Image.Image], None],
    episodes: int = 1,
    seed: int = 0,
    greedy: bool = True,
    with_panel: bool = False,
    scale: int | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Evaluation | None:
    """Hands each picture to `take`, and keeps none. All have the size of the first."""
    size = None
    panel = Panel(policy.spaces, screen.action_names) if with_panel else None

    def watch(recall: Recall, timestep: TimeStep, action: np.ndarray | None) -> None:
        nonlocal size
        picture = PIL.Image.fromarray(screen.picture(timestep))
        factor = scale or -(-SMALLEST_SIDE // max(picture.size))
        size = size or (factor * picture.width, factor * picture.height)
        picture = picture.resize(size, PIL.Image.Resampling.NEAREST)
        if panel:
            thoughts = jax.device_get(policy.thoughts(recall, Sight.of(timestep)))
            picture = panel.beside(picture, timestep, thoughts, action)
        take(picture)

    return play_episodes(policy, screen.envs, episodes, seed, greedy, should_stop, watch)
