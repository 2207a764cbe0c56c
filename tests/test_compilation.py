"""Every agent's programs compile for a GPU too."""

import itertools
import subprocess
import sys

import jax
import numpy as np
import probes
import pytest
from exact_runs import AGENTS as SHORT
from gymnasium.spaces import Box
from helpers import make_trainer, shapes_of_learning

import playfield
from playfield.actors.perception import Sight
from playfield.agents import AGENTS, agent_class
from playfield.envs.sources import EnvSource
from playfield.training.settings import as_layer, resolve


def tables(agent, /, **more):
    return more | ({"replay": {"capacity": 10_000}} if agent_class(agent).uses_replay else {})


@pytest.mark.parametrize(
    ("agent", "memory"),
    [*zip(AGENTS, itertools.cycle(["lstm", "none", "transformer", "gru", "none", "rnn"]))],
)
def test_acting_and_updating_lower_for_cuda(agent, memory):
    image = Box(0, 255, (84, 84), np.uint8)
    env = (lambda: probes.Echo(image, Box(-1, 1))) if agent == "sac" else "Pong"
    network = {"memory": "lstm" if agent == "r2d2" else memory}
    settings = tables(agent, network=network, env={"num_envs": 8}, agent=SHORT[agent])
    trainer = make_trainer(agent, env, platform="cuda", **settings)
    learning, rollout, clock, due = shapes_of_learning(trainer)
    frames, first = rollout.outcomes.obs, np.ones(trainer.config.env.num_envs, bool)
    assert (frames["image_0"].dtype, frames["image_0"].shape[1:]) == (
        np.uint8,
        (84, 84, 1),
    )  # one new frame a step
    for function, arguments in (
        (
            trainer.collector.step,
            (learning.behaviour(clock), rollout.actor, Sight(frames, first, None)),
        ),
        (trainer.learn, (learning, rollout, clock, due)),
    ):
        exported = jax.export.export(function, platforms=["cuda"])(*arguments)
        assert exported.platforms == ("cuda",)
        assert "stablehlo.convolution" in exported.mlir_module()


def test_fast_suits_an_accelerator_and_options_lie_over_that(monkeypatch):
    def sizes(chosen):
        tables = resolve(
            playfield.PPO, EnvSource.of("Pong"), as_layer({"preset": "fast"} | chosen)
        ).as_toml()
        return tables["env"]["num_envs"], tables["agent"]["lag"]

    assert sizes({}) == (16, 0)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert sizes({}) == (64, 1)
    assert sizes({"env": {"num_envs": 4}}) == (4, 1)
    assert sizes({"agent": {"lag": 1}}) == (64, 1)


def test_a_second_process_compiles_nothing_large(monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    monkeypatch.setenv("JAX_EXPLAIN_CACHE_MISSES", "true")
    command = [sys.executable, "-m", "playfield", "train", "a2c", "CartPole-v1", "--steps", "1"]
    logs = [
        subprocess.run(command, capture_output=True, text=True, check=True).stderr for _ in range(2)
    ]
    assert ["CACHE MISS for 'jit__learn'" in log for log in logs] == [True, False]
