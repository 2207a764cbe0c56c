"""What a search found."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playfield import stats
from playfield.stats import Estimate


@dataclass(frozen=True)
class Verdict:
    trial: int
    settings: dict[str, Any]  # by names such as agent.gamma
    score_in_search: float
    scores: list[float]  # on fresh seeds; empty if one diverged
    untuned_scores: list[float]  # on the same ones
    config: Path

    @property
    def score(self) -> Estimate | None:
        return _mean(self.scores)

    @property
    def gain(self) -> Estimate | None:
        """Over the untuned settings, seed by seed."""
        return _mean(
            [ours - theirs for ours, theirs in zip(self.scores, self.untuned_scores, strict=False)]
        )

    def __str__(self) -> str:
        lines = [
            f"Trial {self.trial} won with {stats.readable(self.score_in_search)}, which flatters "
            f"it: {in_words(self.settings)}",
            "On fresh seeds, with 95% intervals:",
            f"  winner   {self.score or 'diverged'}",
            f"  untuned  {_mean(self.untuned_scores) or 'diverged'}",
        ]
        if (gain := self.gain) and gain.low is not None and gain.high is not None:
            better = "The winner is better." if gain.low > 0 else "The untuned settings are better."
            is_clear = gain.low > 0 or gain.high < 0
            lines += [
                f"  gain     {gain}",
                better if is_clear else "These seeds cannot tell the two apart.",
            ]
        return "\n".join(
            [*lines, f"To train with the winner, add: --config {shlex.quote(str(self.config))}"]
        )


def _mean(scores: list[float]) -> Estimate | None:
    return stats.mean(scores) if scores else None


def in_words(params: dict[str, object]) -> str:
    return " ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in params.items()
    )
