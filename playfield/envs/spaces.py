"""The boundary between an env's own spaces and the arrays that networks take and give."""

from typing import Any

import numpy as np
from gymnasium import spaces

from playfield.envs import nesting
from playfield.envs.actions import Actions
from playfield.envs.observations import Observations
from playfield.envs.settings import EnvSettings
from playfield.timestep import Spec

MASK_NAMES = ("action_mask", "action_masks")
_SETTINGS = {"frame_stack", "resize", "greyscale", "image_layout", "action_masks"}


class Spaces:
    """Converts observations, actions and masks, alike for training, evaluation and `Policy`."""

    def __init__(
        self, observation: spaces.Space, action: spaces.Space, settings: EnvSettings
    ) -> None:
        self.observations, self.actions = Observations(observation, settings), Actions(action)
        self.takes_masks = settings.action_masks and bool(self.actions.choices)
        self.spec = Spec(
            tuple(part.format.image for part in self.observations.images),
            self.observations.numbers,
            tuple(self.observations.categories),
            settings.frame_stack,
            tuple(self.actions.choices),
            self.actions.amounts,
            self.actions.is_bounded,
        )
        self._inputs = self.spec.inputs
        self.as_data = {
            "observation": nesting.to_data(observation),
            "action": nesting.to_data(action),
            "settings": settings.model_dump(include=_SETTINGS),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Spaces:
        observation, action = map(nesting.from_data, (data["observation"], data["action"]))
        return cls(observation, action, EnvSettings(**data["settings"]))

    def blank(self, count: int) -> dict[str, np.ndarray]:
        """A batch for `observations.write` to fill."""
        inputs = self._inputs.items()
        return {name: np.zeros((count, *shape), dtype) for name, (shape, dtype) in inputs}

    def encode(self, observations: Any) -> dict[str, np.ndarray]:
        """Some observations as a batch. Raises ValueError if one does not fit."""
        batch = self.blank(len(observations))
        for index, observation in enumerate(observations):
            self.observations.write(observation, batch, index)
        if problem := self.observations.not_finite(batch):
            raise ValueError(problem[1])
        return batch

    def __str__(self) -> str:
        return f"{self.observations.space} and {self.actions.space}"


def mask_in(holder: Any) -> Any:
    """Of an observation or an info, if it has one."""
    if isinstance(holder, dict) and holder:
        return next((holder[name] for name in MASK_NAMES if name in holder), None)
    return None
