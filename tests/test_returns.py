"""The estimators against worked values, and against slow readings of one episode at a time."""

import jax
import numpy as np
import pytest
from helpers import rows_of
from hypothesis import given
from hypothesis import strategies as st

from playfield.agents import returns

ROWS = 14
fractions = st.sampled_from([0.0, 0.5, 0.9, 1.0])
an_episode = st.tuples(st.lists(st.integers(-3, 3), min_size=1, max_size=5), st.booleans())


@st.composite
def rollouts(draw):
    """Rows that start and stop in mid-episode, with some lost lives, and a value for each."""
    rows = rows_of(*draw(st.lists(an_episode, min_size=9, max_size=9)))
    start = draw(st.integers(0, 4))
    rows = jax.tree.map(lambda field: field[start : start + ROWS], rows)
    lost_life = draw(st.integers(0, 2 * ROWS)) == np.arange(ROWS)[:, None]
    values = draw(st.lists(st.integers(-9, 9), min_size=ROWS, max_size=ROWS))
    return rows._replace(discount=rows.discount * ~lost_life), np.float32(values)[:, None]


def k_step_return(rows, values, gamma, start, k):
    total, weight = 0.0, 1.0
    for row in range(start + 1, start + k + 1):
        total += weight * rows.reward[row, 0]
        weight *= gamma * rows.discount[row, 0]
    return total + weight * values[start + k, 0]


def steps_left(rows, start):
    return next((k for k in range(1, ROWS - start) if rows.last[start + k, 0]), ROWS - 1 - start)


def steps_of(rows):
    return np.flatnonzero(~rows.last[:-1, 0])


@pytest.mark.parametrize(
    ("cut", "expected"), [(True, [2.56375, 3.475, 5.5]), (False, [1.6525, 1.45, 1])]
)
def test_advantages_bootstrap_only_at_a_time_limit_and_ignore_the_next_episode(cut, expected):
    rows = rows_of(([1, 1, 1], cut), ([100], False))
    values = np.float32([0, 0, 0, 5, 0, 0])[:, None]
    assert returns.advantages(rows, values, 0.9, 0.5)[:3, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("cut", "factors"), [(True, [0.125, 0.25, 0.5]), (False, [0, 0, 0])])
def test_n_step_sums_stop_at_the_final_row(cut, factors):
    result = returns.n_step(rows_of(([1, 2, 3], cut), ([100, 100], False)), 0.5, 3)
    assert result.rewards[:3, 0].tolist() == [2.75, 3.5, 3]
    assert result.factor[:3, 0].tolist() == factors
    assert result.row[:3, 0].tolist() == [3, 3, 3]


@given(rollouts(), fractions, fractions)
def test_advantages_are_the_lambda_weighted_mean_of_k_step_returns(rollout, gamma, lam):
    rows, values = rollout
    fast = np.asarray(returns.advantages(rows, values, gamma, lam))
    for t in steps_of(rows):
        left = steps_left(rows, t)
        weights = [(1 - lam) * lam ** (k - 1) for k in range(1, left)] + [lam ** (left - 1)]
        slow = np.dot(weights, [k_step_return(rows, values, gamma, t, k + 1) for k in range(left)])
        assert fast[t, 0] == pytest.approx(slow - values[t, 0], abs=1e-4)


@given(rollouts(), fractions)
def test_discounted_returns_run_to_the_end_of_the_episode(rollout, gamma):
    rows, values = rollout
    fast = np.asarray(returns.discounted_returns(rows, values, gamma, later=values[-1]))
    for t in steps_of(rows):
        slow = k_step_return(rows, values, gamma, t, steps_left(rows, t))
        assert fast[t, 0] == pytest.approx(slow, abs=1e-4)


@given(rollouts(), fractions, st.sampled_from([1, 2, 4]))
def test_n_step_targets_look_no_further_than_the_episode(rollout, gamma, n):
    rows, values = rollout
    rewards, factor, row = (np.asarray(part)[:, 0] for part in returns.n_step(rows, gamma, n))
    for t in steps_of(rows)[steps_of(rows) < ROWS - n]:
        slow = k_step_return(rows, values, gamma, t, min(n, steps_left(rows, t)))
        assert rewards[t] + factor[t] * values[row[t], 0] == pytest.approx(slow, abs=1e-4)


@given(rollouts(), fractions, st.integers(0, 9))
def test_v_trace_is_the_sum_in_equation_1(rollout, gamma, seed):
    rows, values = rollout
    rho, c = np.random.default_rng(seed).random((2, ROWS - 1, 1), np.float32)
    targets, advantages = map(np.asarray, returns.v_trace(rows, values, rho, c, gamma))

    def slow(start):
        total, weight = values[start, 0], 1.0
        for t in range(start, start + steps_left(rows, start) * (not rows.last[start, 0])):
            total += weight * rho[t, 0] * (k_step_return(rows, values, gamma, t, 1) - values[t, 0])
            weight *= gamma * rows.discount[t + 1, 0] * c[t, 0]
        return total

    for t in steps_of(rows):
        q = rows.reward[t + 1, 0] + gamma * rows.discount[t + 1, 0] * slow(t + 1)
        assert targets[t, 0] == pytest.approx(slow(t), abs=1e-4)
        assert advantages[t, 0] == pytest.approx(rho[t, 0] * (q - values[t, 0]), abs=1e-4)
