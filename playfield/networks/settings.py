from typing import Annotated, Literal

from pydantic import Field

from playfield.errors import UsageError
from playfield.settings import Count, Settings
from playfield.timestep import Spec

Width = Annotated[Count, Field(le=16_384)]


class NetworkSettings(Settings):
    """The network."""

    group = "network"

    torso: Literal["mlp", "nature", "slim"] | None = None
    """By default, the Nature CNN for images and an MLP for the rest."""
    memory: Literal["none", "lstm"] = "none"
    """What carries the past from step to step."""
    memory_size: Width = 128
    """Units in the memory."""
    width: Width = 64
    """Units in each layer of the MLP."""
    depth: Annotated[Count, Field(le=64)] = 2
    """Layers in the MLP."""
    activation: Literal["relu", "tanh"] | None = None
    """By default, ReLU in a CNN and tanh in the MLP."""
    shared: bool | None = None
    """Whether actor and critic share a torso and memory. By default they share only a CNN."""
    standardise: bool = True
    """Standardise each input by its running mean and variance."""

    def fitted_to(self, spec: Spec) -> "NetworkSettings":
        """Fills in the choices that follow from the observations."""
        torso = self.torso or ("nature" if spec.is_image else "mlp")
        is_cnn = torso != "mlp"
        if is_cnn and not spec.is_image:
            raise UsageError(
                f"--network.torso {torso} needs images of at least 36x36, but the env gives "
                f"{spec.obs_shape[0]} features. Use --network.torso mlp."
            )
        defaults = {"torso": torso, "activation": "relu" if is_cnn else "tanh", "shared": is_cnn}
        return self.model_copy(update=defaults | self.model_dump(exclude_none=True))
