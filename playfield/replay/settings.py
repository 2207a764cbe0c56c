from typing import Literal

from playfield.settings import Count, Fraction, Settings


class ReplaySettings(Settings):
    """Replay. REINFORCE keeps its unfinished episodes here too."""

    group = "replay"

    capacity: Count | None = None
    """Observations kept over all envs: by default 100,000, or what REINFORCE's episodes need."""
    storage: Literal["auto", "device", "host"] = "auto"
    """Where they are kept. By default, on the device if they fit."""
    prioritised: bool = False
    """Draw experience more often the larger its error was (Schaul et al., 2016)."""
    alpha: Fraction = 0.5
    """The exponent of priorities; 0 draws uniformly."""
    beta: Fraction = 0.4
    """The exponent of the weights that correct for priorities. It rises to 1 over the run."""

    def idle(self) -> dict[str, str]:
        return {} if self.prioritised else dict.fromkeys(["alpha", "beta"], "--replay.prioritised")
