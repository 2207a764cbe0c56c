"""Runs to stop and continue. As a script, this continues those that it is given by name."""

import sys

import playfield
from playfield.agents import agent_class

LSTM = {"memory": "lstm", "memory_size": 8}
REPLAY = {"learning_starts": 100, "batch_size": 16, "sequence_length": 4, "rollout_length": 8}
AGENTS = {
    "reinforce": {"rollout_length": 16},
    "a2c": {"rollout_length": 8},
    "impala": {"rollout_length": 8},
    "sac": REPLAY | {"update_every": 4},
    **{name: {"rollout_length": 16, "minibatch_size": 16, "epochs": 2} for name in ("ppo", "pqn")},
    **{name: REPLAY | {"target_period": 70} for name in ("dqn", "c51", "qrdqn", "iqn", "r2d2")},
    "rainbow": REPLAY | {"target_period": 70, "lag": 1},
}


def case(agent, env="CartPole-v1", network=(), replay=(), steps=2_600, **env_settings):
    """Two envs pass their first re-seed, and replay wraps."""
    has_replay = agent_class(agent).uses_replay
    return {
        "agent": agent,
        "env": env,
        "steps": steps,
        "agent_settings": AGENTS[agent],
        "env_settings": {"num_envs": 2} | env_settings,
        "network": {"torso": "mlp", "width": 8, "depth": 1, **dict(network)},
        "replay": {"capacity": 1_100, **dict(replay)} if has_replay else None,
        "log_every": 300,
        "quiet": True,
    }


CASES = {
    "reinforce-lstm": case("reinforce", network=LSTM),
    "a2c-workers": case("a2c", workers=2) | {"eval_every": 1_000, "eval_episodes": 2},
    "ppo-lstm": case("ppo", network=LSTM, frame_stack=2),
    "dqn-atari": case("dqn", "ALE/Breakout-v5", steps=900, life_loss=True),
    "dqn-lstm": case("dqn", network=LSTM, replay={"storage": "host"}),
    "impala": case("impala", "Taxi-v4", {"dropout": 0.1}),
    "pqn": case("pqn", "jax/Acrobot-v1", steps=1_300),
    "sac": case("sac", "Pendulum-v1", steps=1_300),
    "c51": case("c51", "jax/CartPole-v1", steps=1_300),
    "qrdqn": case("qrdqn", "jax/MountainCar-v0", steps=1_300),
    "iqn": case("iqn", steps=1_300),
    "rainbow": case("rainbow"),
    "r2d2": case("r2d2", network={"memory": "transformer", "memory_size": 4, "memory_window": 3}),
}


def shorten_ataris_period(setattr):
    from playfield.envs.atari import AtariEnvs

    setattr(AtariEnvs, "reseed_period", 100)


if __name__ == "__main__":
    shorten_ataris_period(setattr)
    for name in sys.argv[1:]:
        playfield.train(**CASES[name], run_dir=name)
