"""`playfield list`."""

import textwrap

from playfield.agents import AGENTS
from playfield.envs import atari
from playfield.training.settings import presets


def listing() -> str:
    rows = [("Agent", "Presets on Atari", "Presets elsewhere")]
    rows += [
        (name, ", ".join(presets(name, True)), ", ".join(presets(name, False))) for name in AGENTS
    ]
    table = "\n".join(f"{name:<12}{on_atari:<20}{elsewhere}" for name, on_atari, elsewhere in rows)
    games = textwrap.fill(" ".join(atari.games()), 80, initial_indent="  ", subsequent_indent="  ")
    return (
        f"{table}\nThe first preset of each is the default.\n\n"
        "Games, as NAME or ALE/NAME-v5 (sticky actions), or NAMENoFrameskip-v4 (not sticky):\n"
        + games
    )
