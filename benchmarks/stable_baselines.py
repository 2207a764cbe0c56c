"""Prints Stable-Baselines3's steps/s for AGENT GAME STEPS, at RL Zoo's Atari settings."""

import sys
import time

import ale_py
import gymnasium as gym
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecFrameStack


def make_model(agent: str, game: str) -> BaseAlgorithm:
    envs = VecFrameStack(make_atari_env(game, {"ppo": 8, "a2c": 16, "dqn": 1}[agent], seed=0), 4)
    if agent == "ppo":
        return PPO(
            "CnnPolicy",
            envs,
            n_steps=128,
            batch_size=256,
            n_epochs=4,
            learning_rate=lambda remaining: 2.5e-4 * remaining,
            clip_range=lambda remaining: 0.1 * remaining,
            ent_coef=0.01,
        )
    if agent == "a2c":
        rmsprop = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}
        return A2C("CnnPolicy", envs, ent_coef=0.01, vf_coef=0.25, policy_kwargs=rmsprop)
    return DQN(
        "CnnPolicy",
        envs,
        buffer_size=100_000,
        learning_starts=0,
        target_update_interval=1_000,
        exploration_final_eps=0.01,
    )


def main(agent: str, game: str, steps: int) -> None:
    gym.register_envs(ale_py)
    model = make_model(agent, game)
    model.learn(80)  # at least one iteration is left out, as it is for Playfield
    before, started = model.num_timesteps, time.monotonic()
    model.learn(steps, reset_num_timesteps=False)
    print((model.num_timesteps - before) / (time.monotonic() - started))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
