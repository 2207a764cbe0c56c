"""Estimates over episodes and seeds, each with a 95% interval.

Those over several games are from Agarwal et al. (2021). They take the scores of each game's runs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

TAILS = 0.025, 0.975
FEWEST_SEEDS = 3  # resampling fewer gives intervals that are far too narrow
RESAMPLES = 2_000


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # None where there are too few samples to tell
    high: float | None = None

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return readable(self.value)
        numbers = self.value, self.low, self.high
        value, low, high = map(readable, numbers)
        if low == high and not math.isclose(self.low, self.high):
            value, low, high = (f"{number:,.8g}" for number in numbers)
        return f"{value} ({low} to {high})"


def readable(number: float) -> str:
    return f"{number:,.1f}" if abs(number) >= 10 else f"{number:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def margin(samples: np.ndarray) -> np.ndarray:
    """Half of Student's interval for the mean along the first axis."""
    from scipy.special import stdtrit  # slow to import, and training has no use for it

    count = len(samples)
    return stdtrit(count - 1, TAILS[1]) * samples.std(0, ddof=1) / count**0.5


def mean(samples: ArrayLike, fewest: int = FEWEST_SEEDS) -> Estimate:
    values = np.asarray(samples, float)
    centre = float(values.mean())
    if len(values) < fewest:
        return Estimate(centre)
    half = float(margin(values))
    return Estimate(centre, centre - half, centre + half)


def interquartile_mean(games: Sequence[np.ndarray]) -> Estimate:
    """The mean of the middle half of all runs. Each game weighs the same, whatever its seeds."""
    rng = np.random.default_rng(0)
    scores = np.concatenate([runs[_draws(len(runs), rng)] for runs in games], 1)
    weights = np.concatenate([np.full(len(runs), 1 / len(runs) / len(games)) for runs in games])
    order = scores.argsort(1)
    in_the_middle = np.diff(weights[order].cumsum(1).clip(0.25, 0.75), prepend=0.25)
    return _from_draws(2 * (np.take_along_axis(scores, order, 1) * in_the_middle).sum(1), games)


def probability_of_improvement(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]
) -> Estimate:
    """That one of our runs beats one of theirs, on a game picked at random. A tie counts half."""
    rng, chances = np.random.default_rng(0), []
    for left, right in zip(ours, theirs, strict=True):
        wins = (np.sign(left[:, None] - right) + 1) / 2
        chances.append((_shares(len(left), rng) @ wins * _shares(len(right), rng)).sum(1))
    return _from_draws(np.mean(chances, 0), [*ours, *theirs])


def _draws(count: int, rng: np.random.Generator) -> np.ndarray:
    """The runs of one game as they are, and then resampled with replacement."""
    return np.vstack([np.arange(count), rng.integers(count, size=(RESAMPLES, count))])


def _shares(count: int, rng: np.random.Generator) -> np.ndarray:
    """The share of each run in each of those draws."""
    even = np.full(count, 1 / count)
    return np.vstack([even, rng.multinomial(count, even, RESAMPLES) / count])


def _from_draws(values: np.ndarray, games: Sequence[np.ndarray]) -> Estimate:
    if min(map(len, games)) < FEWEST_SEEDS:
        return Estimate(float(values[0]))
    return Estimate(float(values[0]), *np.quantile(values[1:], TAILS).tolist())
