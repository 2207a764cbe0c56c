from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from playfield import usercode
from playfield.errors import UsageError, unknown
from playfield.settings import BelowOne, Count, Kwargs, Settings, Whole
from playfield.timestep import Spec

CNNS = ("nature", "slim", "dqn2013", "efficient", "resnet")
TORSOS = ("mlp", *CNNS)
NATURE_SIDE = 36  # the papers' kernels leave little or nothing of a smaller image
ATTENTION_HEADS = 4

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
    """mlp, nature, slim, dqn2013, efficient, resnet or my_file.py:MyTorso. By default, a CNN for
    each image and an MLP."""
    kwargs: Kwargs = Field(default={})
    """Arguments for your own torso, as JSON."""
    memory: Literal["none", "rnn", "gru", "lstm", "transformer"] = "none"
    """What carries the past from step to step."""
    memory_size: Width = 128
    """Units in the memory."""
    memory_window: Annotated[Count, Field(le=1024)] = 16
    """Earlier steps that each layer of the transformer attends to."""
    memory_depth: Annotated[Count, Field(le=16)] = 1
    """Layers in the transformer."""
    width: Width = 64
    """Units in each layer of the MLP."""
    depth: Annotated[Count, Field(le=64)] = 2
    """Layers in the MLP."""
    widen: Annotated[Count, Field(le=32)] = 1
    """Multiplies a CNN's channels."""
    activation: Literal["relu", "tanh", "sigmoid", "elu", "gelu"] | None = None
    """By default ReLU, but tanh in an MLP that only a state's value comes from."""
    init: Literal["orthogonal", "he", "glorot", "lecun"] = "orthogonal"
    """How the torso's weights are first drawn."""
    layer_norm: bool = False
    """Normalise each layer of the torso before its activation."""
    dropout: BelowOne = 0.0
    """The share of units dropped after each dense layer of the torso."""
    random_shift: Annotated[Whole, Field(le=64)] = 0
    """Shift images by up to this many pixels while training; 4 is usual."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of a CNN's convolutions while training. bfloat16 is slower on a CPU."""
    shared: bool | None = None
    """Whether actor and critic share a torso and memory. By default they do on images."""
    standardise: bool = True
    """Standardise each input by its running mean and variance."""
    motion: bool = False
    """See a stack of images as the changes between them, and the newest one dimmed."""

    @property
    def has_own_torso(self) -> bool:
        return self.torso not in (None, *TORSOS)

    def idle(self) -> dict[str, str]:
        idle: dict[str, str] = {}
        if self.memory != "transformer":
            idle |= dict.fromkeys(["memory_window", "memory_depth"], "--network.memory transformer")
        if self.memory == "none":
            idle["memory_size"] = "a --network.memory"
        if not self.standardise:
            idle["motion"] = "--network.standardise"
        if self.has_own_torso:
            keys = (
                "width",
                "depth",
                "widen",
                "activation",
                "init",
                "layer_norm",
                "dropout",
                "precision",
            )
            idle |= dict.fromkeys(keys, "a built-in torso. Yours takes --network.kwargs")
        return idle

    def idle_on(self, spec: Spec) -> dict[str, str]:
        is_film = spec.images and spec.frame_stack > 1
        return self._idle_sizes(spec) | (
            {} if is_film else {"motion": "images and an --env.frame-stack"}
        )

    def _idle_sizes(self, spec: Spec) -> dict[str, str]:
        if not spec.images:
            return dict.fromkeys(
                ["widen", "random_shift", "precision"], "images, and the env gives none"
            )
        if self.torso == "mlp":
            return {"widen": "a CNN. The MLP takes --network.width", "precision": "a CNN"}
        if spec.numbers or spec.categories:
            return {}
        return dict.fromkeys(["width", "depth"], "an MLP. A CNN takes --network.widen")

    def fitted_to(self, spec: Spec) -> NetworkSettings:
        """Fills in the choices that follow from the observations."""
        is_large = any(min(image.shape[:2]) >= NATURE_SIDE for image in spec.images)
        torso = self.torso or ("nature" if is_large else "slim" if spec.images else "mlp")
        if torso in CNNS and not spec.images:
            raise UsageError(
                f"--network.torso {torso} needs images, and the env gives none. Use "
                "--network.torso mlp, or say how to read an array with --env.image-layout."
            )
        if not self.has_own_torso:
            self.refuse(["kwargs"], "is only for your own torso")
        if self.memory == "transformer" and self.memory_size % ATTENTION_HEADS:
            raise UsageError(
                f"--network.memory-size must be a multiple of {ATTENTION_HEADS}, the number of "
                "the transformer's heads."
            )
        shared = torso != "mlp" and bool(spec.images) if self.shared is None else self.shared
        return self.model_copy(update={"torso": torso, "shared": shared})

    def __hash__(self) -> int:
        """Compiled code is cached by its settings, and `kwargs` is a dict."""
        return hash((self.torso, self.memory, self.width))
