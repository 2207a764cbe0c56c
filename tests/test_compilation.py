"""What is compiled: once, and for a GPU too."""

import jax
import numpy as np
import probes
import pytest
from helpers import make_trainer, shapes_of_learning

from playfield.actors.perception import Sight
from playfield.agents import AGENTS

SHORT = {
    "reinforce": {"rollout_length": 4},
    "a2c": {},
    "ppo": {"rollout_length": 8, "minibatch_size": 16},
    "dqn": {"learning_starts": 100},
}


@pytest.mark.parametrize("memory", ["none", "lstm"])
@pytest.mark.parametrize("agent", AGENTS)
def test_acting_and_updating_lower_for_cuda(agent, memory):
    replay = {"replay": {"capacity": 10_000}} if agent in ("dqn", "reinforce") else {}
    trainer = make_trainer(agent, "Pong", platform="cuda", network={"memory": memory}, **replay)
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


@pytest.mark.parametrize("agent", AGENTS)
def test_nothing_compiles_after_the_first_iteration(agent, caplog):
    trainer = make_trainer(agent, probes.Stamped, agent=SHORT[agent], network={"memory": "lstm"})
    with jax.log_compiles():
        state, _, _ = trainer.advance(trainer.init())
        assert "Compiling" in caplog.text
        caplog.clear()
        for _ in range(10):
            state, _, report = trainer.advance(state)
    assert report.updates
    assert "Compiling" not in caplog.text
