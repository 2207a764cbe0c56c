"""Prints a peer's steps/s for LIBRARY AGENT ENV STEPS, at RL Zoo's settings.

LIBRARY is stable_baselines3, sb3_contrib or sbx, and ENV is an Atari game or CartPole-v1.
"""

import importlib
import sys
import time
from typing import Any

import ale_py
import gymnasium as gym
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack


def falling(start: float) -> Any:
    return lambda remaining: start * remaining


ATARI: dict[str, dict[str, Any]] = {
    "ppo": {
        "n_steps": 128,
        "batch_size": 256,
        "n_epochs": 4,
        "learning_rate": falling(2.5e-4),
        "clip_range": falling(0.1),
        "ent_coef": 0.01,
    },
    "a2c": {
        "ent_coef": 0.01,
        "vf_coef": 0.25,
        "policy_kwargs": {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}},
    },
    "dqn": {
        "buffer_size": 100_000,
        "learning_starts": 0,
        "target_update_interval": 1_000,
        "exploration_final_eps": 0.01,
    },
    "qrdqn": {"buffer_size": 100_000, "learning_starts": 0, "exploration_fraction": 0.025},
}
CARTPOLE: dict[str, dict[str, Any]] = {
    "ppo": {
        "n_steps": 32,
        "batch_size": 256,
        "n_epochs": 20,
        "gamma": 0.98,
        "gae_lambda": 0.8,
        "learning_rate": falling(1e-3),
        "clip_range": falling(0.2),
    },
    "a2c": {},
    "dqn": {
        "learning_rate": 2.3e-3,
        "batch_size": 64,
        "buffer_size": 100_000,
        "learning_starts": 0,
        "target_update_interval": 10,
        "train_freq": 256,
        "gradient_steps": 128,
        "exploration_fraction": 0.16,
        "exploration_final_eps": 0.04,
        "policy_kwargs": {"net_arch": [256, 256]},
    },
}
CARTPOLE["qrdqn"] = CARTPOLE["dqn"] | {"policy_kwargs": {"net_arch": [256, 256], "n_quantiles": 10}}


def main(library: str, agent: str, env: str, steps: int) -> None:
    gym.register_envs(ale_py)
    kind = getattr(importlib.import_module(library), agent.upper())
    if env == "CartPole-v1":
        envs: VecEnv = make_vec_env(env, 1 if agent.endswith("dqn") else 8, seed=0)
        model = kind("MlpPolicy", envs, **CARTPOLE[agent])
    else:
        envs = VecFrameStack(make_atari_env(env, {"ppo": 8, "a2c": 16}.get(agent, 1), seed=0), 4)
        model = kind("CnnPolicy", envs, **ATARI[agent])
    # At least one iteration is left out, as it is for Playfield, and with it all compilation.
    model.learn(600 if env == "CartPole-v1" else 80)
    before, started = model.num_timesteps, time.monotonic()
    model.learn(steps, reset_num_timesteps=False)
    print((model.num_timesteps - before) / (time.monotonic() - started))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
