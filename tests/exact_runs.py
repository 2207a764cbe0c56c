"""Runs to stop and continue. As a script, this continues those that it is given by name."""

import sys

import playfield

LSTM = {"memory": "lstm", "memory_size": 8}
AGENTS = {
    "reinforce": {"rollout_length": 16},
    "a2c": {"rollout_length": 8},
    "ppo": {"rollout_length": 16, "minibatch_size": 16, "epochs": 2},
    "dqn": {"learning_starts": 100, "batch_size": 16, "sequence_length": 4, "target_period": 70},
}


def case(agent, env="CartPole-v1", network=(), replay=(), steps=2_600, **env_settings):
    """Two envs pass their first re-seed, and replay wraps."""
    replay = (
        {"replay": {"capacity": 1_100, **dict(replay)}} if agent in ("dqn", "reinforce") else {}
    )
    return {
        "agent": agent,
        "env": env,
        "steps": steps,
        "agent_settings": AGENTS[agent],
        "env_settings": {"num_envs": 2} | env_settings,
        "network": {"torso": "mlp", "width": 8, "depth": 1, **dict(network)},
        "log_every": 300,
        "quiet": True,
        **replay,
    }


CASES = {
    "reinforce": case("reinforce"),
    "reinforce-lstm": case("reinforce", network=LSTM),
    "a2c-workers": case("a2c", workers=2) | {"eval_every": 1_000, "eval_episodes": 2},
    "a2c-lstm": case("a2c", "Pendulum-v1", LSTM),
    "ppo": case("ppo", "Taxi-v4"),
    "ppo-lstm": case("ppo", network=LSTM, frame_stack=2),
    "dqn-atari": case("dqn", "ALE/Breakout-v5", steps=900, life_loss=True),
    "dqn-lstm": case("dqn", network=LSTM, replay={"storage": "host"}),
}


def shorten_ataris_period(setattr):
    from playfield.envs.atari import AtariEnvs

    setattr(AtariEnvs, "reseed_period", 100)


if __name__ == "__main__":
    shorten_ataris_period(setattr)
    for name in sys.argv[1:]:
        playfield.train(**CASES[name], run_dir=name)
