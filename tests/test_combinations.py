"""Settings that cannot go together, and presets."""

import probes
import pytest
from gymnasium.spaces import Box
from helpers import PROBES, make_trainer

import playfield
from playfield.agents import AGENTS, agent_class
from playfield.envs.sources import EnvSource
from playfield.training.settings import presets, resolve


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("sac CartPole-v1", "needs continuous actions"),
        ("sac Pong", "Atari"),
        ("rainbow Pendulum-v1", "Use sac or ppo"),
        ("a2c CartPole-v1 --agent.lag 1", "corrects for older weights"),
        ("reinforce CartPole-v1 --replay.prioritised", "agents that draw from replay"),
        ("dqn CartPole-v1 --replay.alpha 0.7", "needs --replay.prioritised"),
        ("dqn CartPole-v1 --agent.atoms 9", "needs an --agent.distribution"),
        ("qrdqn CartPole-v1 --agent.highest-value 9", "distribution categorical"),
        ("c51 CartPole-v1 --agent.lowest-value 20", "must be below"),
        ("r2d2 CartPole-v1 --network.memory none", "warms up a memory"),
        ("ppo CartPole-v1 --network.random-shift 4", "needs images"),
        ("ppo Pong --network.width 99", "A CNN takes --network.widen"),
        ("rainbow CartPole-v1 --agent.noisy false", "nothing would explore"),
        ("ppo CartPole-v1 --network.memory-window 9", "needs --network.memory transformer"),
        ("ppo CartPole-v1 --network.memory transformer --network.memory-size 6", "multiple of 4"),
    ],
)
def test_a_senseless_combination_is_refused_with_its_reason(run, line, reason):
    assert reason in run(f"train {line}", 2)


def test_sac_refuses_actions_that_it_could_not_reach():
    with pytest.raises(playfield.UsageError, match="unbounded"):
        make_trainer("sac", lambda: probes.Echo(action_space=Box(0, float("inf"))))


def test_turning_a_part_off_drops_the_presets_settings_for_it():
    config = make_trainer("r2d2", probes.Choice, replay={"prioritised": False}).config
    assert config.replay.alpha == playfield.ReplaySettings().alpha


@pytest.mark.parametrize("agent", AGENTS)
def test_every_preset_resolves(agent):
    for env, kind in ("Pong", "atari"), ("CartPole-v1", "other"), ("jax/CartPole-v1", "jax"):
        for name, layer in presets(agent, kind).items():
            config = resolve(agent_class(agent), EnvSource.of(env), {("", "preset"): name})
            assert config.run.steps == layer.get(("", "steps"), 100_000)


def test_with_a_lag_a_failing_env_still_leaves_the_policy(run):
    line = f"""train impala {PROBES}:Breaks --env.kwargs '{{"how": "raise"}}' --run-dir run"""
    assert "the valve is stuck" in run(line, 1)
    assert playfield.load("run").act([0]) in (0, 1)
