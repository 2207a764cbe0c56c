"""`playfield list`."""

import textwrap

from playfield.agents import AGENTS
from playfield.envs import atari, jax_envs
from playfield.training.settings import presets
from playfield.training.suites import suites


def listing() -> str:
    rows = [("Agent", "Presets on Atari", "Presets elsewhere")]
    rows += [
        (name, ", ".join(presets(name, "atari")), ", ".join(presets(name, "other")))
        for name in AGENTS
    ]
    table = "\n".join(f"{name:<12}{on_atari:<34}{elsewhere}" for name, on_atari, elsewhere in rows)
    games = textwrap.fill(" ".join(atari.games()), 80, initial_indent="  ", subsequent_indent="  ")
    sets = ", ".join(f"{name} ({len(suite.envs)} games)" for name, suite in suites().items())
    return (
        f"{table}\nThe first preset of each is the default.\n\n"
        f"Suites: {sets}.\n\n"
        f"JAX envs: {', '.join(jax_envs.BUILT_IN)}, and gymnax/NAME.\n\n"
        "Games, as NAME or ALE/NAME-v5 (sticky actions), or NAMENoFrameskip-v4 (not sticky):\n"
        + games
    )
