"""Update rules, one to a file."""

import pkgutil
from typing import TYPE_CHECKING

from playfield.errors import unknown

if TYPE_CHECKING:
    from playfield.agents.base import Agent

# Named rather than imported, so that listing agents does not load JAX.
AGENTS = {
    "reinforce": "playfield.agents.reinforce:Reinforce",
    "a2c": "playfield.agents.a2c:A2C",
    "ppo": "playfield.agents.ppo:PPO",
    "dqn": "playfield.agents.dqn:DQN",
}


def agent_class(name: str) -> "type[Agent]":
    if name.lower() not in AGENTS:
        raise unknown("agent", name, AGENTS, f"The agent comes first: {', '.join(AGENTS)}.")
    return pkgutil.resolve_name(AGENTS[name.lower()])
