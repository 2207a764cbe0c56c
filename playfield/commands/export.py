"""`playfield export` and `playfield.export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from playfield.actors.policy import load
from playfield.errors import UsageError, require
from playfield.rundir.folder import output_file
from playfield.settings import Count, Settings

if TYPE_CHECKING:
    from playfield.shipping.onnx_graph import Port


class _Request(Settings):
    batch_size: Annotated[Count, Field(le=4096)]


@dataclass(frozen=True)
class Exported:
    path: Path
    inputs: dict[str, Port]  # the shape and dtype of each
    outputs: dict[str, Port]

    def __str__(self) -> str:
        lines = [f"Wrote {self.path}, which acts in onnxruntime as the policy does."]
        for side, ports in ("input", self.inputs), ("output", self.outputs):
            lines += [
                f"  {side:<7}{name}: {dtype} {list(shape)}"
                for name, (shape, dtype) in ports.items()
            ]
        if "first" in self.inputs:
            lines.append(
                "Start each state at zeros, and then feed it its next_state. Set first at the "
                "start of an episode."
            )
        return "\n".join(lines)


def export(
    run: str | Path,
    out: str | Path,
    *,
    checkpoint: Literal["last", "best"] = "last",
    batch_size: int = 1,
) -> Exported:
    """Writes the greedy policy as one ONNX file: raw observations in, the env's actions out."""
    request, path = _Request(batch_size=batch_size), Path(out).expanduser()
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"--out must end in .onnx, and is {path}.")
    require("export", "onnx", "onnxruntime")
    from playfield.shipping.onnx_policy import OnnxPolicy

    policy = load(run, checkpoint)
    with output_file(path) as scratch:
        exported = OnnxPolicy(policy, request.batch_size)
        exported.check()
        scratch.write_bytes(exported.model)
    return Exported(path, exported.inputs, exported.outputs)
