from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from playfield import usercode
from playfield.errors import UsageError, unknown
from playfield.settings import Count, Kwargs, Settings
from playfield.timestep import Spec

TORSOS = ("mlp", "nature", "slim")
NATURE_SIDE = 36  # the Nature kernels leave nothing of a smaller image

Width = Annotated[Count, Field(le=16_384)]


def _as_torso(torso: Any) -> str | None:
    if torso is None or torso in TORSOS:
        return torso
    if not isinstance(torso, str | type):
        raise ValueError("it should be a class, with its arguments in --network.kwargs")
    reference = usercode.reference_to(torso)
    if not usercode.is_reference(reference):
        advice = f"Choose from {', '.join(TORSOS)}, or name your own as my_file.py:MyTorso."
        raise unknown("torso", reference, TORSOS, advice)
    return reference


class NetworkSettings(Settings):
    """The network."""

    group = "network"

    torso: Annotated[str | type | None, BeforeValidator(_as_torso)] = None
    """mlp, nature, slim or my_file.py:MyTorso. By default, a CNN for each image and an MLP."""
    kwargs: Kwargs = Field(default={})
    """Arguments for your own torso, as JSON."""
    memory: Literal["none", "lstm"] = "none"
    """What carries the past from step to step."""
    memory_size: Width = 128
    """Units in the memory."""
    width: Width = 64
    """Units in each layer of the MLP."""
    depth: Annotated[Count, Field(le=64)] = 2
    """Layers in the MLP."""
    activation: Literal["relu", "tanh"] | None = None
    """By default ReLU, but tanh in an MLP that only the critic uses."""
    shared: bool | None = None
    """Whether actor and critic share a torso and memory. By default they do on images."""
    standardise: bool = True
    """Standardise each input by its running mean and variance."""

    @property
    def has_own_torso(self) -> bool:
        return self.torso not in (None, *TORSOS)

    def fitted_to(self, spec: Spec) -> "NetworkSettings":
        """Fills in the choices that follow from the observations."""
        is_large = any(min(image.shape[:2]) >= NATURE_SIDE for image in spec.images)
        torso = self.torso or ("nature" if is_large else "slim" if spec.images else "mlp")
        if torso in ("nature", "slim") and not spec.images:
            raise UsageError(
                f"--network.torso {torso} needs images, and the env gives none. Use "
                "--network.torso mlp, or say how to read an array with --env.image-layout."
            )
        if not self.has_own_torso:
            self.refuse(["kwargs"], "is only for your own torso")
        shared = torso != "mlp" and bool(spec.images) if self.shared is None else self.shared
        return self.model_copy(update={"torso": torso, "shared": shared})

    def __hash__(self) -> int:
        """Compiled code is cached by its settings, and `kwargs` is a dict."""
        return hash((self.torso, self.memory, self.width))
