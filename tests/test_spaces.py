"""Between an env's own spaces and the network's arrays."""

import functools
import json
import math

import jax
import numpy as np
import probes
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from helpers import collect, joined, make_trainer
from hypothesis import given, settings
from hypothesis import strategies as st

import playfield
from playfield.envs.settings import EnvSettings
from playfield.envs.spaces import Spaces
from playfield.networks.cnns import PLANS, kernels_for
from playfield.networks.inputs import as_inputs

NESTED = Dict(
    a=Tuple([Discrete(3, start=-1), MultiDiscrete([2, 2], start=[0, 5])]),
    b=Box(0, 9, (1,)),
    c=MultiBinary(1),
    mission=Text(9),
)
FITS = {"mission": "go", "c": [True], "b": 7, "a": (-1, [1, 5])}


def reloaded(observation=NESTED, action=None, **settings):
    spaces = Spaces(observation, Discrete(2) if action is None else action, EnvSettings(**settings))
    return Spaces.from_data(json.loads(json.dumps(spaces.as_data)))


def network_input(spaces, observation):
    obs = jax.tree.map(lambda part: part[None, :, None], spaces.encode([observation]))
    return {
        name: np.asarray(part[0]) for name, part in as_inputs(spaces.spec, {}, obs, False).items()
    }


def test_nested_observations_are_matched_by_key_and_made_one_hot():
    spaces = reloaded()
    assert network_input(spaces, FITS)["vector"].tolist() == [7, 1, 0, 0, 0, 1, 1, 0, 0, 1]
    assert spaces.observations.left_out == ["observation['mission'] (Text)"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": 3}, r"\['a'\]\[0\] is missing"),
        ({"a": (0, [0, 5], 5)}, r"\['a'\] has 3 parts, not 2"),
        ({"a": (-2, [0, 5])}, r"\['a'\]\[0\] is -2"),
        ({"a": (0.5, [0, 5])}, r"\['a'\]\[0\] is 0.5"),
        ({"a": (0, [0, 7])}, r"\['a'\]\[1\] is \[0 7\]"),
        ({"c": [2]}, r"\['c'\] is \[2\]"),
        ({"b": [1, 2]}, r"\['b'\] has the shape \(2,\)"),
        ({"b": "7"}, r"\['b'\] holds .*'7'"),
        ({"b": [None]}, r"\['b'\] holds None"),
        ({"b": np.inf}, r"\['b'\] holds NaN or infinity"),
    ],
)
def test_a_part_that_does_not_fit_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        reloaded().encode([FITS | change])


def test_a_missing_key_is_named():
    with pytest.raises(ValueError, match=r"\['b'\] is missing"):
        reloaded().encode([{"a": FITS["a"], "c": [0]}])


@pytest.mark.parametrize(
    ("observation", "action", "message"),
    [
        (Text(5), Discrete(2), "no network takes any part"),
        (Discrete(2), Dict(say=Text(5)), r"action\['say'\] is a Text"),
        (Discrete(2**40), Discrete(2), "the limit is 1,000,000"),
        (functools.reduce(lambda x, _: Tuple([x]), range(40), Discrete(2)), Discrete(2), "32 deep"),
        ([0, 1], Discrete(2), "not one of Gymnasium's"),
    ],
)
def test_spaces_that_cannot_work_are_refused(observation, action, message):
    with pytest.raises(playfield.UsageError, match=message):
        reloaded(observation, action)


@pytest.mark.parametrize(
    ("shape", "stored"),
    [
        ((3, 64, 64), (64, 64, 3)),
        ((64, 64, 3), (64, 64, 3)),
        ((40, 40), (40, 40, 1)),
        ((2, 3, 64, 64), (64, 64, 6)),
        ((37, 53, 3), (37, 53, 3)),
        ((5, 5, 7), (5, 5, 7)),
        ((7, 5, 5), (5, 5, 7)),
    ],
)
@pytest.mark.parametrize(("high", "dtype"), [(255, "uint8"), (1, "float32"), (255, "float64")])
def test_images_are_stored_channels_last_and_floats_stay_floats(shape, stored, high, dtype):
    spaces = reloaded(Box(0, high, shape, dtype))
    assert spaces.spec.inputs == {"image_0": (stored, dtype.replace("64", "32"))}
    white = network_input(spaces, np.full(shape, high, dtype))["image_0"]
    assert white == pytest.approx(np.ones(stored))


def test_layout_twins_give_the_same_input():
    frames = np.random.default_rng(0).integers(256, size=(2, 3, 9, 8), dtype=np.uint8)

    def seen(array, high=255, **settings):
        spaces = reloaded(Box(0, high, array.shape, array.dtype), **settings)
        return network_input(spaces, array)

    expected = np.concatenate(frames).transpose(1, 2, 0) / 255
    for twin in seen(frames), seen(frames.transpose(0, 2, 3, 1)), seen(frames / 255, high=1):
        assert twin["image_0"] == pytest.approx(expected)
    assert seen(frames[0], image_layout="channels-last")["image_0"].shape == (3, 9, 8)
    assert seen(frames[0], image_layout="flat")["vector"].shape == (216,)
    assert seen(frames[0, 0])["vector"].shape == (72,)  # a table


def test_floats_are_not_truncated_to_a_declared_uint8():
    spaces = reloaded(Box(0, 255, (8, 8, 3), np.uint8))
    assert spaces.encode([np.full((8, 8, 3), 200.0)])["image_0"].min() == 200
    with pytest.raises(ValueError, match="not whole numbers"):
        spaces.encode([np.full((8, 8, 3), 0.5)])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_resizing_averages_and_greyscale_weighs_the_colours(dtype):
    image = np.zeros((3, 20, 10), dtype)
    image[1, :10, ::2] = 200
    spaces = reloaded(Box(0, 255, image.shape, dtype), resize=5, greyscale=True)
    small = spaces.encode([image])["image_0"][0]
    assert (small.shape, small.dtype) == ((5, 5, 1), dtype)
    assert small[[0, 4], 0, 0] == pytest.approx([0.587 * 100, 0], abs=1)


@given(st.integers(1, 2000))
def test_the_kernels_leave_a_small_map_of_any_image(side):
    for size, stride, padding in kernels_for(side, PLANS["nature"].kernels):
        side = (side + 2 * padding - size) // stride + 1
    assert 1 <= side <= 12


def test_actions_are_shifted_scaled_and_kept_legal():
    def decoded(space, actions):
        return reloaded(action=space).actions.decode(np.float32(actions))

    assert reloaded(action=Discrete(3, start=-1)).actions.decode(np.arange(3)) == [-1, 0, 1]
    box = Box(np.float32([10, 0, -np.inf]), np.float32([20, np.inf, np.inf]))
    assert np.array(decoded(box, [[0, 5, -5], [3, -5, 5]])).tolist() == [[15, 5, -5], [20, 0, 5]]
    (matrix,) = decoded(Box(0, 10, (2, 3), np.int16), [[-1, -0.45, 0, 0.5, 1, 9]])
    assert (matrix.tolist(), matrix.dtype) == ([[0, 3, 5], [8, 10, 10]], np.int16)
    assert decoded(Box(0, np.inf, (1,), np.int32), [[0.9]])[0].tolist() == [1]
    mixed = Dict(a=Box(0, 2, (1,)), b=Tuple([MultiDiscrete([[2], [3]], start=[[5], [-1]])]))
    (action,) = decoded(mixed, [[1, 2, 0.5]])
    assert (action["a"].tolist(), action["b"][0].tolist()) == ([1.5], [[6], [1]])


@pytest.mark.parametrize(
    ("space", "entropy"),
    [
        (MultiDiscrete([2, 3]), math.log(6)),
        (MultiBinary(4), 4 * math.log(2)),
        (Dict(a=Discrete(3), b=Box(-1, 1)), math.log(3) + math.log(2 * math.pi * math.e) / 2),
    ],
)
def test_a_new_policy_is_uniform_over_compound_actions(space, entropy):
    def env():
        return probes.Echo(action_space=space)

    trainer = make_trainer("a2c", env)
    report = trainer.advance(trainer.init())[2]
    assert report.sums["policy/entropy"] == pytest.approx(entropy, abs=1e-3)
    with pytest.raises(playfield.UsageError, match="Use ppo"):
        make_trainer("dqn", env)


def test_log_probabilities_are_those_of_the_unclipped_sample():
    trainer = make_trainer("ppo", lambda: probes.Echo(action_space=Box(10, 20, (1,))))
    rows = joined(collect(trainer, 1)[1])
    assert abs(rows.action).max() > 1
    standard_normal = -(rows.action[..., 0] ** 2 + math.log(2 * math.pi)) / 2
    assert rows.extras["log_prob"] == pytest.approx(standard_normal, abs=0.1)


SHAPES = st.sampled_from([(1,), (3,), (2, 2)])
ACTION_LEAVES = st.one_of(
    st.builds(Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
    st.builds(MultiBinary, SHAPES),
    SHAPES.map(lambda shape: MultiDiscrete(np.full(shape, 3), start=np.full(shape, -1))),
    st.builds(Box, st.sampled_from([-np.inf, -2.0]), st.sampled_from([np.inf, 5.0]), SHAPES),
    st.builds(Box, st.just(1), st.just(4), SHAPES | st.just(()), st.sampled_from(["int8", float])),
)
IMAGES = st.sampled_from([Box(0, 255, (3, 9, 14), np.uint8), Box(0, 1, (5, 5, 7))])


def nested(leaves):
    def containers(parts):
        named = st.dictionaries(st.sampled_from(["x", "y/z", "w"]), parts, min_size=1)
        return named.map(Dict) | st.lists(parts, min_size=1, max_size=3).map(Tuple)

    return containers(st.recursive(leaves, containers, max_leaves=3))


@settings(max_examples=6)
@given(nested(ACTION_LEAVES | IMAGES), nested(ACTION_LEAVES), st.integers(1, 2))
def test_any_nested_spaces_train_and_act(tmp_path_factory, observations, actions, stack):
    observations, run = Tuple([observations, Text(3)]), tmp_path_factory.mktemp("run")
    playfield.train(
        playfield.A2C(rollout_length=4),
        lambda: probes.Echo(observations, actions),
        steps=20,
        env_settings={"num_envs": 2, "frame_stack": stack},
        run_dir=run,
        quiet=True,
    )
    policy = playfield.load(run)
    observations.seed(0)
    assert all(actions.contains(policy.act(observations.sample())) for _ in range(5))
