"""What a search found."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from playfield import stats
from playfield.stats import Estimate


@dataclass(frozen=True)
class Verdict:
    trial: int
    settings: dict[str, Any]  # by names such as agent.gamma
    score_in_search: float
    scores: list[float]  # on fresh seeds
    untuned_scores: list[float]  # on the same ones
    config: Path

    @property
    def score(self) -> Estimate:
        return stats.mean(self.scores)

    @property
    def gain(self) -> Estimate:
        """Over the untuned settings, seed by seed."""
        return stats.mean(np.subtract(self.scores, self.untuned_scores))

    def __str__(self) -> str:
        _, low, high = self.gain
        finding = "These seeds cannot tell the two apart."
        if low is not None and high is not None and not low <= 0 <= high:
            finding = f"The {'winner is' if low > 0 else 'untuned settings are'} better."
        return (
            f"Trial {self.trial} won with {stats.readable(self.score_in_search)}, which flatters "
            f"it: {in_words(self.settings)}\n"
            f"On {len(self.scores)} fresh seeds, with 95% intervals:\n"
            f"  winner   {self.score}\n"
            f"  untuned  {stats.mean(self.untuned_scores)}\n"
            f"  gain     {self.gain}\n"
            f"{finding} To train with the winner, add: --config {shlex.quote(str(self.config))}"
        )


def in_words(params: dict[str, object]) -> str:
    return " ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in params.items()
    )
