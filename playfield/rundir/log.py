"""episodes.csv and the TensorBoard events."""

import textwrap
from collections.abc import Mapping

from tensorboardX import SummaryWriter

from playfield.rundir.folder import RunFolder


class RunLog:
    def __init__(self, folder: RunFolder) -> None:
        self._episodes = folder.episodes.open("w")
        self._episodes.write("step,return,length,seconds\n")
        # TensorBoard ignores a run's first start event, so even a new run must write one.
        self._board = SummaryWriter(str(folder.path.resolve()), purge_step=0, flush_secs=5)
        # Indented, the settings are a Markdown code block, and the user's text stays text.
        self._board.add_text(
            "settings", textwrap.indent(folder.config.read_text("utf-8"), "    "), 0
        )

    def episode(self, step: int, score: float, length: int, seconds: float) -> None:
        self._episodes.write(f"{step},{score},{length},{seconds:.2f}\n")

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        for tag, value in values.items():
            self._board.add_scalar(tag, value, step)
        self._episodes.flush()

    def close(self) -> None:
        self._episodes.close()
        self._board.close()
