"""Short clips of evaluations, for TensorBoard's Images tab."""

import io
import sys

import PIL.Image

from playfield.actors.footage import film
from playfield.actors.policy import Policy
from playfield.envs.screens import open_screen
from playfield.envs.sources import EnvSource
from playfield.rundir.log import NoLog
from playfield.training.settings import Config

LONGEST_SIDE = 320


class Clips:
    def __init__(self, source: EnvSource, config: Config) -> None:
        self._source, self._steps = source, config.run.clip_steps
        self._settings = config.env

    def add(self, policy: Policy, log: NoLog, step: int) -> None:
        """A failure is reported once, and ends only the clips."""
        if not self._steps:
            return
        frames: list[PIL.Image.Image] = []

        def take(picture: PIL.Image.Image) -> None:
            picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            frames.append(picture.quantize(method=PIL.Image.Quantize.FASTOCTREE))

        try:
            with open_screen(self._source, self._settings) as screen:
                film(policy, screen, take, should_stop=lambda: len(frames) >= self._steps)
            gif, delay = io.BytesIO(), max(1000 / screen.fps, 20)
            frames[0].save(
                gif, "GIF", save_all=True, append_images=frames[1:], duration=delay, loop=0
            )
        except Exception as error:
            self._steps = 0
            print(f"warning: training goes on without clips: {error}", file=sys.stderr)
        else:
            log.image(step, "eval/clip", gif.getvalue(), frames[0].size)
