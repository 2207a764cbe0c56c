"""Update rules, one to a file."""

import pkgutil
from typing import TYPE_CHECKING

from playfield import usercode
from playfield.errors import unknown

if TYPE_CHECKING:
    from playfield.agents.base import Agent

# Named rather than imported, so that listing agents does not load JAX.
AGENTS = {
    "reinforce": "playfield.agents.reinforce:Reinforce",
    "a2c": "playfield.agents.a2c:A2C",
    "ppo": "playfield.agents.ppo:PPO",
    "impala": "playfield.agents.impala:IMPALA",
    "sac": "playfield.agents.sac:SAC",
    "dqn": "playfield.agents.dqn:DQN",
    "c51": "playfield.agents.dqn_family:C51",
    "qrdqn": "playfield.agents.dqn_family:QRDQN",
    "iqn": "playfield.agents.dqn_family:IQN",
    "rainbow": "playfield.agents.dqn_family:Rainbow",
    "r2d2": "playfield.agents.dqn_family:R2D2",
    "pqn": "playfield.agents.pqn:PQN",
}


def agent_class(name: str, may_import: bool = True) -> type[Agent]:
    """By its name, or by a reference to the user's own."""
    if name.lower() in AGENTS:
        return pkgutil.resolve_name(AGENTS[name.lower()])
    if not usercode.is_reference(name) and not name.endswith(".py"):
        advice = f"The agent comes first: {', '.join(AGENTS)} or my_agent.py:MyAgent."
        raise unknown("agent", name, AGENTS, advice)
    from playfield.agents.base import Agent

    return usercode.find_class(usercode.reference_to(name), Agent, may_import)  # type: ignore[type-abstract]


def agent_name(agent: type[Agent]) -> str:
    """The inverse of `agent_class`."""
    reference = usercode.reference_to(agent)
    return next((name for name, own in AGENTS.items() if own == reference), reference)
