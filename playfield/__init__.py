"""Deep reinforcement learning on JAX, for Atari and your own environments."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from playfield.errors import PlayfieldError, RunError, UsageError

# Unless told otherwise, JAX takes 75% of a GPU's memory when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

__all__ = [
    "A2C",
    "C51",
    "DQN",
    "IMPALA",
    "IQN",
    "PPO",
    "PQN",
    "QRDQN",
    "R2D2",
    "SAC",
    "EnvSettings",
    "Gymnax",
    "HostSettings",
    "JaxEnv",
    "NetworkSettings",
    "PlayfieldError",
    "Policy",
    "Rainbow",
    "Reinforce",
    "ReplaySettings",
    "RunError",
    "Snapshot",
    "UsageError",
    "check",
    "compare",
    "evaluate",
    "export",
    "load",
    "resume",
    "suite",
    "train",
    "tune",
    "video",
]

if TYPE_CHECKING:
    from playfield.actors.policy import Policy, load
    from playfield.agents.a2c import A2C
    from playfield.agents.dqn import DQN
    from playfield.agents.dqn_family import C51, IQN, QRDQN, R2D2, Rainbow
    from playfield.agents.impala import IMPALA
    from playfield.agents.ppo import PPO
    from playfield.agents.pqn import PQN
    from playfield.agents.reinforce import Reinforce
    from playfield.agents.sac import SAC
    from playfield.commands.check import check
    from playfield.commands.compare import compare
    from playfield.commands.evaluate import evaluate
    from playfield.commands.export import export
    from playfield.commands.resume import resume
    from playfield.commands.suite import suite
    from playfield.commands.train import train
    from playfield.commands.tune import tune
    from playfield.commands.video import video
    from playfield.envs.jax_envs import JaxEnv
    from playfield.envs.jax_envs.gymnax import Gymnax
    from playfield.envs.settings import EnvSettings
    from playfield.networks.settings import NetworkSettings
    from playfield.replay.settings import ReplaySettings
    from playfield.training.host_settings import HostSettings
    from playfield.training.loop import Snapshot

# Names load on first use, so that `playfield --help` does not wait for JAX.
_HOMES = {
    "A2C": "agents.a2c",
    "DQN": "agents.dqn",
    "PPO": "agents.ppo",
    "Reinforce": "agents.reinforce",
    "C51": "agents.dqn_family",
    "IMPALA": "agents.impala",
    "IQN": "agents.dqn_family",
    "PQN": "agents.pqn",
    "QRDQN": "agents.dqn_family",
    "R2D2": "agents.dqn_family",
    "Rainbow": "agents.dqn_family",
    "SAC": "agents.sac",
    "JaxEnv": "envs.jax_envs",
    "Gymnax": "envs.jax_envs.gymnax",
    "HostSettings": "training.host_settings",
    "EnvSettings": "envs.settings",
    "NetworkSettings": "networks.settings",
    "ReplaySettings": "replay.settings",
    "Policy": "actors.policy",
    "load": "actors.policy",
    "Snapshot": "training.loop",
    "check": "commands.check",
    "compare": "commands.compare",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "resume": "commands.resume",
    "suite": "commands.suite",
    "train": "commands.train",
    "tune": "commands.tune",
    "video": "commands.video",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'playfield' has no attribute {name!r}")
    return getattr(importlib.import_module(f"playfield.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
