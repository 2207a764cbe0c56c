import os
from typing import Annotated

from pydantic import Field

from playfield.settings import Count, Positive, Settings, Whole


class HostSettings(Settings):
    """Several machines, each running the same command. Under srun these are found from SLURM."""

    group = "hosts"

    coordinator: Annotated[str, Field(pattern=r"^[^\s/]+:\d{1,5}$")] | None = None
    """Where process 0 listens, as HOST:PORT."""
    count: Count | None = None
    """Processes in all."""
    index: Whole | None = None
    """This one's number, from 0."""
    timeout: Annotated[Positive, Field(le=86_400)] = 120
    """Seconds to wait for the others at the start."""

    @property
    def is_slurms(self) -> bool:
        return self.count is None and int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1
