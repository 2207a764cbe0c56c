"""Prints Tianshou's steps/s for AGENT GAME STEPS, at RL Zoo's settings."""

import sys
import time

import ale_py
import gymnasium as gym
from tianshou.algorithm import A2C, DQN, PPO
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory, RMSpropOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.env.atari.atari_network import DQNet
from tianshou.env.atari.atari_wrapper import wrap_deepmind
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic
from tianshou.utils.torch_utils import policy_within_training_step, torch_train_mode

# Envs, steps in an iteration, and the arguments of an update.
SHAPES = {"ppo": (8, 1024, (256, 4)), "a2c": (16, 80, (80, 1)), "dqn": (1, 4, (32,))}


def main(agent: str, game: str, steps: int) -> None:
    gym.register_envs(ale_py)
    count, rollout, arguments = SHAPES[agent]
    envs = DummyVectorEnv([lambda: wrap_deepmind(gym.make(game))] * count)
    space, adam = envs.action_space[0], AdamOptimizerFactory(lr=1e-4)
    if agent == "dqn":
        policy = DiscreteQLearningPolicy(model=DQNet(4, 84, 84, space.n), action_space=space)
        algorithm = DQN(policy=policy, optim=adam, target_update_freq=250, is_double=False)
    else:
        torso = DQNet(4, 84, 84, space.n, features_only=True, output_dim_added_layer=512)
        actor = DiscreteActor(preprocess_net=torso, action_shape=space.n, softmax_output=False)
        kind, optim = (PPO, adam) if agent == "ppo" else (A2C, RMSpropOptimizerFactory(lr=1e-4))
        algorithm = kind(
            policy=DiscreteActorPolicy(actor=actor, action_space=space),
            critic=DiscreteCritic(preprocess_net=torso),
            optim=optim,
            max_grad_norm=0.5,
        )
    buffer = VectorReplayBuffer(10_000 if agent == "dqn" else rollout, count)
    collector = Collector(algorithm, envs, buffer)
    collector.reset()

    def iterate() -> None:
        with policy_within_training_step(algorithm.policy), torch_train_mode(algorithm):
            collector.collect(n_step=rollout)
            algorithm.update(buffer, *arguments)
        if agent != "dqn":
            collector.reset_buffer(keep_statistics=True)

    iterate()
    started = time.monotonic()
    for _ in range(steps // rollout):
        iterate()
    print(steps // rollout * rollout / (time.monotonic() - started))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
