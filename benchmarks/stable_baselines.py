"""Runs one of the functions below on its arguments, at RL Zoo's settings, and prints the figure.

A library is stable_baselines3, sb3_contrib or sbx, and an env is an Atari game or CartPole-v1.
"""

import importlib
import sys
import time
import timeit
from typing import Any

import gymnasium as gym
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecFrameStack
from stopwatch import Stopwatch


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
ATARI["ppo-lstm"] = ATARI["ppo"] | {
    "policy_kwargs": {"enable_critic_lstm": False, "shared_lstm": True, "lstm_hidden_size": 128}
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


def make(library: str, agent: str, env: str, seed: int = 0) -> Any:
    name = "RecurrentPPO" if agent == "ppo-lstm" else agent.upper()
    kind = getattr(importlib.import_module(library), name)
    if env == "CartPole-v1":
        envs = make_vec_env(env, 1 if agent.endswith("dqn") else 8, seed=seed)
        return kind("MlpPolicy", envs, seed=seed, **CARTPOLE[agent])
    gym.register_envs(importlib.import_module("ale_py"))
    games = make_atari_env(env, {"ppo": 8, "ppo-lstm": 8, "a2c": 16}.get(agent, 1), seed=seed)
    policy = "CnnLstmPolicy" if agent == "ppo-lstm" else "CnnPolicy"
    return kind(policy, VecFrameStack(games, 4), **ATARI[agent])


def speed(library: str, agent: str, env: str, steps: str) -> float:
    return _steady_speed(_warmed_up(library, agent, env), steps)


def split(agent: str, env: str, steps: str) -> str:
    """Steps/s, and the shares of the time in emulating, acting and learning."""
    model, watch = _warmed_up("stable_baselines3", agent, env), Stopwatch()
    model.env.step = watch.timed("emulating", model.env.step)
    model.train = watch.timed("learning", model.train)
    figure = _steady_speed(model, steps)
    emulating, learning = watch.share("emulating"), watch.share("learning")
    acting = 1 - emulating - learning  # with its bookkeeping
    return f"{figure} {emulating} {acting} {learning}"


def _warmed_up(library: str, agent: str, env: str) -> Any:
    """At least one iteration is left out, as for Playfield, and with it compilation."""
    model = make(library, agent, env)
    return model.learn(600 if env == "CartPole-v1" else 80)


def _steady_speed(model: Any, steps: str) -> float:
    before, started = model.num_timesteps, time.monotonic()
    model.learn(int(steps), reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.monotonic() - started)


def solve(library: str, seed: str) -> float:
    """The steps until PPO's last 20 episodes of CartPole average 475."""
    model = make(library, "ppo", "CartPole-v1", int(seed))

    def goes_on(*_: Any) -> bool:
        recent = list(model.ep_info_buffer)[-20:]
        return sum(episode["r"] for episode in recent) < 20 * 475

    return model.learn(100_000, callback=goes_on).num_timesteps


def predict(env: str) -> float:
    """Calls a second, on one observation."""
    model = make("stable_baselines3", "ppo", env)
    observation = model.get_env().reset()[0]
    return 200 / min(
        timeit.repeat(lambda: model.predict(observation, deterministic=True), number=200)
    )


if __name__ == "__main__":
    tasks = {"speed": speed, "split": split, "solve": solve, "predict": predict}
    print(tasks[sys.argv[1]](*sys.argv[2:]))
