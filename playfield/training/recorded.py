"""What a run has recorded: opening its env safely, and holding later settings against it."""

import re
from pathlib import Path
from typing import Any

from playfield import usercode
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike, EnvSource
from playfield.errors import UsageError
from playfield.rundir import trust
from playfield.rundir.folder import RunFolder, read_toml
from playfield.training.settings import Config, as_layer, env_code

# These change how a run is carried out, and none of its results.
FREE = {
    ("", "checkpoint_every"),
    ("env", "workers"),
    ("env", "timeout"),
    ("env", "resume"),
    ("replay", "storage"),
}


def recorded_env(
    run: str | Path, named: EnvLike | None, changes: dict[str, Any]
) -> tuple[EnvSource, EnvSettings]:
    """`named` and `changes` are what the user gives now, and so they are trusted."""
    config = RunFolder.existing(run).config
    recorded = read_toml(config).get("env")
    if not isinstance(recorded, dict) or "id" not in recorded:
        raise UsageError(f"{config} does not name its env under [env] id.")
    trained_on = EnvSource.of(str(recorded.pop("id")))
    settings = EnvSettings(**recorded)
    code = env_code(trained_on.id, settings)
    is_trusted = code is None or trust.is_remembered(code)

    if named is None and not trained_on.is_importable:
        raise UsageError(f"this run's env was {trained_on.id}. Name it again with --env, or env=.")
    if named is None and not is_trusted and usercode.is_reference(trained_on.id):
        raise UsageError(
            f"this run's env is the code {trained_on.id}, with the arguments {settings.kwargs}, "
            "and you have not trained with it here. If you trust it, name it again with --env."
        )
    if not is_trusted and settings.wrappers and "wrappers" not in changes:
        raise UsageError(
            f"this run's env has the wrappers {recorded['wrappers']}, and you have not trained "
            "with them here. If you trust them, name them again with --env.wrappers."
        )
    source = trained_on if named is None else EnvSource.of(named)
    if source.built is not None:  # it has its arguments already
        recorded |= {"kwargs": {}, "workers": None}
    if source.id != trained_on.id or source.built is not None:
        recorded |= source.protocol  # an Atari id stands for a protocol, which must hold
    return source, EnvSettings(**recorded | changes)


def check_same_run(folder: RunFolder, config: Config, only: str | None = None) -> None:
    """Raises if `config` differs from the folder's, in any group or in `only` that one."""
    recorded, wanted = as_layer(read_toml(folder.config)), as_layer(config.as_toml())
    differences = [
        f"{'.'.join(filter(None, place))} is {recorded.get(place, 'not set')} there, and "
        f"{wanted.get(place, 'not set')} here"
        for place in sorted((recorded.keys() | wanted.keys()) - FREE)
        if only in (None, place[0])
        and _portable(recorded.get(place)) != _portable(wanted.get(place))
    ]
    if differences:
        raise UsageError(
            f"{folder.path} holds a run with other settings: {'; '.join(differences[:5])}. Choose "
            "another --run-dir, or continue that run with `playfield resume`, which takes --steps."
        )


def _portable(value: Any) -> Any:
    """Code is known by its name alone, since its file may have moved."""
    if not isinstance(value, str):
        return value
    return re.sub(r'[^"]*\.py:|<|( #\d+)? from Python>', "", value)
