"""Counting steps and scores, from the env's own rewards."""

from typing import NamedTuple

import numpy as np

from playfield.timestep import TimeStep


class Episode(NamedTuple):
    env: int
    step: int  # steps taken by all envs when it ended
    score: float
    length: int
    cut: bool  # by a time limit
    info: dict[str, float]  # the numbers in its final `info`


class Tally(NamedTuple):
    steps: int
    scores: np.ndarray  # of the episodes under way
    lengths: np.ndarray

    @classmethod
    def blank(cls, num_envs: int) -> Tally:
        return cls(0, np.zeros(num_envs), np.zeros(num_envs, np.int64))

    def longest(self, ended: list[Episode]) -> int:
        """Of these episodes and those under way."""
        return max([*self.lengths.tolist(), *(episode.length for episode in ended)])

    def after(self, rows: TimeStep, infos: list[dict[str, float]]) -> tuple[Tally, list[Episode]]:
        """Adds [T, B] new rows, and lists the episodes that ended in them, each with its info."""
        stepped = ~rows.first
        steps = self.steps + np.cumsum(stepped.sum(1))
        scores, lengths = self.scores.copy(), self.lengths.copy()
        episodes: list[Episode] = []
        start = 0
        for row in np.flatnonzero(rows.last.any(1)).tolist():
            scores += rows.reward[start : row + 1].sum(0)
            lengths += stepped[start : row + 1].sum(0)
            start = row + 1
            for env in np.flatnonzero(rows.last[row]).tolist():
                cut, info = bool(rows.discount[row, env]), infos[len(episodes)]
                episodes.append(
                    Episode(env, int(steps[row]), float(scores[env]), int(lengths[env]), cut, info)
                )
                scores[env] = lengths[env] = 0
        scores += rows.reward[start:].sum(0)
        lengths += stepped[start:].sum(0)
        return Tally(int(steps[-1]), scores, lengths), episodes


def stack_rows(timesteps: list[TimeStep]) -> TimeStep:
    """[T, B] rows, without their observations."""
    _, *fields = zip(*timesteps, strict=True)
    return TimeStep(None, *(None if field[0] is None else np.array(field) for field in fields))
