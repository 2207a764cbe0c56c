"""Prints rejax's steps/s on CartPole for AGENT SEEDS STEPS, with no evaluation or compilation."""

import sys
import time

import jax
import rejax

# PPO's settings are CleanRL's. The others are from rejax's own configs/gymnax/cartpole.yaml.
SETTINGS = {
    "ppo": {
        "agent_kwargs": {"activation": "tanh"},
        "num_envs": 4,
        "num_steps": 128,
        "num_minibatches": 4,
        "num_epochs": 4,
        "learning_rate": 2.5e-4,
        "max_grad_norm": 0.5,
    },
    "dqn": {
        "agent": "DuelingQNetwork",
        "agent_kwargs": {"activation": "relu"},
        "num_envs": 10,
        "num_epochs": 5,
        "batch_size": 100,
        "buffer_size": 50_000,
        "fill_buffer": 0,
        "learning_rate": 1e-3,
        "max_grad_norm": 10,
        "target_update_freq": 200,
    },
    "pqn": {
        "num_envs": 16,
        "num_steps": 128,
        "num_minibatches": 16,
        "num_epochs": 5,
        "max_grad_norm": 10,
    },
}


def main(agent: str, seeds: int, steps: int) -> None:
    algorithm = rejax.get_algo(agent).create(
        env="CartPole-v1", total_timesteps=steps, eval_freq=steps, **SETTINGS[agent]
    )
    algorithm = algorithm.replace(eval_callback=lambda *_: 0)
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    train, keys = (algorithm.train, keys[0]) if seeds == 1 else (jax.vmap(algorithm.train), keys)
    compiled = jax.jit(train).lower(keys).compile()
    started = time.monotonic()
    jax.block_until_ready(compiled(keys))
    print(seeds * steps / (time.monotonic() - started))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
