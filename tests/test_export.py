"""ONNX files, run here with no help from Playfield, act as `Policy.act` does."""

from pathlib import Path

import flax.linen as nn
import gymnasium as gym
import jax
import numpy as np
import onnx
import onnxruntime
import probes
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from helpers import save_untrained

import playfield
from playfield.shipping import onnx_graph


class Pooled(nn.Module):
    @nn.compact
    def __call__(self, images):
        maps = nn.max_pool(nn.silu(nn.Conv(4, (3, 3))(images)), (2, 2), (2, 2))
        return nn.avg_pool(maps, (3, 3), (2, 2), "SAME").reshape(len(maps), -1)


class Sorted(nn.Module):
    def __call__(self, vectors):
        return jax.numpy.sort(vectors)


def flat(name, value):
    if isinstance(value, dict | tuple):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, part in parts for k, v in flat(f"{name}.{key}", part).items()}
    return {name: np.asarray(value)[None]}


def assert_acts_alike(env, steps):
    """Returns the distinct actions."""
    exported, policy = playfield.export("run", "policy.onnx"), playfield.load("run")
    onnx.checker.check_model("policy.onnx", full_check=True)
    session = onnxruntime.InferenceSession("policy.onnx")
    states = {name: np.zeros(*port) for name, port in exported.inputs.items() if "state" in name}
    seen, over = set(), True
    env.reset(seed=0)
    for _ in range(steps):
        if first := over:
            observation, info = env.reset()
            policy.reset()
        given = flat("observation", observation) | states | {"first": [first]}
        given["action_mask"] = [info.get("action_mask")]
        feed = {name: np.asarray(given[name], port.dtype) for name, port in exported.inputs.items()}
        results = dict(zip(exported.outputs, session.run(None, feed), strict=True))
        states = {name: results[f"next_{name}"] for name in states}
        action = policy.act(observation, mask=info.get("action_mask"))
        for name, expected in flat("action", action).items():
            np.testing.assert_allclose(results[name], expected, atol=1e-3, strict=False)
            assert results[name].dtype == expected.dtype
        seen.add(str(action))
        observation, _, terminated, truncated, info = env.step(action)
        over = terminated or truncated
    return seen


def test_normalisation_offset_actions_dict_input_and_an_lstm_over_a_thousand_steps():
    seen = Dict(
        far=Box(990, 1010, (3,), np.float64), pair=Tuple([Discrete(4, start=2), MultiBinary(2)])
    )
    save_untrained(
        "ppo", env := lambda: probes.Echo(seen, Discrete(3, start=-1)), network={"memory": "lstm"}
    )
    assert assert_acts_alike(env(), 1_000) == {"-1", "0", "1"}


IMAGE, VECTOR = Box(0, 255, (3, 50, 61), np.uint8), Box(-3, 3, (2, 2))
MIXED = Dict(pick=MultiDiscrete([2, 3], start=[1, -1]), push=Box(10, 20, (2,)))
SMALL = {"memory_size": 8, "layer_norm": True}


@pytest.mark.parametrize(
    ("agent", "spaces", "tables"),
    [
        (
            "rainbow",
            (IMAGE, Discrete(5)),
            {
                "env": {"resize": 40, "greyscale": True, "frame_stack": 3},
                "network": {"motion": True},
            },
        ),
        ("sac", (VECTOR, Box(10, 20, (2, 3))), {"network": {"activation": "gelu"}}),
        (
            "a2c",
            (VECTOR, MIXED),
            {"network": SMALL | {"memory": "transformer", "activation": "elu"}},
        ),
        (
            "iqn",
            (VECTOR, Discrete(50)),
            {"network": {"memory": "gru"}, "agent": {"rescale_values": True}},
        ),
        ("a2c", (Box(0, 1, (9, 9, 2)), Box(-1, 1, ())), {"network": {"torso": "resnet"}}),
        ("a2c", (Box(0, 1, (9, 9, 2)), Box(-1, 1, ())), {"network": {"torso": Pooled}}),
    ],
)
def test_networks_and_spaces(agent, spaces, tables):
    save_untrained(agent, lambda: probes.Echo(*spaces), **tables)
    assert len(assert_acts_alike(probes.Echo(*spaces), 40)) > 1


@pytest.mark.parametrize("source", ["info", "observation"])
def test_no_illegal_action_is_exported(source):
    save_untrained("pqn", lambda: probes.Masked(source))
    assert assert_acts_alike(probes.Masked(source), 20)  # the env refuses an illegal one


def test_the_command_gives_a_batch_and_failures_leave_no_file(run, monkeypatch):
    save_untrained("a2c", "CartPole-v1")
    assert "observation: float32 [5, 4]" in run("export run --out new/five.onnx --batch-size 5")
    observations = gym.make_vec("CartPole-v1", 5).reset(seed=0)[0]
    actions, _ = onnxruntime.InferenceSession("new/five.onnx").run(
        None, {"observation": observations}
    )
    assert actions.tolist() == playfield.load("run").act_batch(observations).tolist()

    assert "must end in .onnx" in run("export run --out policy.txt", 2)
    assert "cannot write" in run("export run --out run/config.toml/policy.onnx", 2)
    assert "unknown run" in run("export new --out policy.onnx", 2)
    monkeypatch.setitem(onnx_graph.SAME, "max", "Min")
    assert "differs from the policy" in run("export run --out wrong.onnx", 1)
    save_untrained("a2c", "CartPole-v1", network={"torso": Sorted})
    assert "JAX's sort" in run("export run --out sorted.onnx", 2)
    assert not list(Path().glob("*.onnx"))


def test_a_missing_extra_gets_its_command(run, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    lines = {
        "export run --out a.onnx": "export",
        "video run --out a.gif": "video",
        "tune ppo CartPole-v1": "tune",
        "suite ppo atari5": "plots",
    }
    for line, extra in lines.items():
        assert f'pip install -e ".[{extra}]"' in run(line, 2)
