"""Between an env's own spaces and the network's arrays."""

import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from playfield.envs.spaces import Spaces

NESTED = Dict(a=Tuple([Discrete(3, start=-1), MultiDiscrete([2, 2])]), b=Box(0, 9, (1,)))


def reloaded(observation, action):
    saved = json.dumps(Spaces(observation, action, frame_stack=1).as_data)
    return Spaces.from_data(json.loads(saved))


def test_nested_observations_are_matched_by_key_and_made_one_hot():
    encoded = reloaded(NESTED, Discrete(2)).encode({"b": 7, "a": (-1, [1, 0])})
    assert encoded.tolist() == [1, 0, 0, 0, 1, 1, 0, 7]


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"a": (0, [0, 0])}, r"\['b'\] is missing"),
        ({"a": (0, [0, 0], 5), "b": 1}, r"\['a'\] has 3 parts, not 2"),
        ({"a": (-2, [0, 0]), "b": 1}, r"\['a'\]\[0\] is -2"),
        ({"a": (0, [0, 0]), "b": [1, 2]}, r"\['b'\] has the shape \(2,\)"),
    ],
)
def test_a_part_that_does_not_fit_is_named(observation, message):
    with pytest.raises(ValueError, match=message):
        reloaded(NESTED, Discrete(2)).encode(observation)


def test_actions_are_shifted_scaled_and_kept_legal():
    assert reloaded(NESTED, Discrete(3, start=-1)).decode(np.arange(3)) == [-1, 0, 1]
    box = Box(np.float32([10, 0, -np.inf]), np.float32([20, np.inf, np.inf]))
    actions = reloaded(NESTED, box).decode(np.float32([[0, 5, -5], [3, -5, 5]]))
    assert actions.tolist() == [[15, 5, -5], [20, 0, 5]]
