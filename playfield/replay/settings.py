from typing import Literal

from playfield.settings import Count, Settings


class ReplaySettings(Settings):
    """Replay. REINFORCE keeps its unfinished episodes here too."""

    capacity: Count = 100_000
    """Observations kept, in total over all envs."""
    storage: Literal["auto", "device", "host"] = "auto"
    """Where they are kept. By default, on the device if they fit."""
