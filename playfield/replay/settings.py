from typing import Literal

from playfield.settings import Count, Settings


class ReplaySettings(Settings):
    """Replay. REINFORCE keeps its unfinished episodes here too."""

    group = "replay"

    capacity: Count | None = None
    """Observations kept over all envs: by default 100,000, or what REINFORCE's episodes need."""
    storage: Literal["auto", "device", "host"] = "auto"
    """Where they are kept. By default, on the device if they fit."""
