"""Named sets of games."""

import re
from typing import NamedTuple

from playfield.envs import atari
from playfield.rundir.folder import read_toml
from playfield.training.settings import PRESETS


class Suite(NamedTuple):
    envs: list[str]
    steps: int | None = None


def suites() -> dict[str, Suite]:
    tables = read_toml(PRESETS / "suites.toml")
    return {
        name: Suite(
            [
                table["id"].format(game)
                for game in table.get("games", "").split() or atari.baselines()
            ],
            table.get("steps"),
        )
        for name, table in tables.items()
    }


def named_suite(name: str) -> Suite | None:
    """Atari-57 and "atari 100k" will do."""
    return suites().get(re.sub(r"[-_ ]", "", name).lower())
