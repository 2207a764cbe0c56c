"""What a run has recorded: opening its env safely, and holding later settings against it."""

import contextlib
from pathlib import Path
from typing import Any

from playfield import usercode
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike, EnvSource
from playfield.envs.spaces import Spaces
from playfield.errors import UsageError
from playfield.rundir import arrays, trust
from playfield.rundir.folder import RunFolder, read_toml
from playfield.training.settings import FREE, Config, Layer, as_layer, defaults, dotted, env_code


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

    if named is None and not usercode.is_in_reach(trained_on.id):
        raise UsageError(
            f"this run's env was {trained_on.id}, which cannot be found from here. Name it again "
            "with --env, or env=."
        )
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


def check_same_run(folder: RunFolder, config: Config) -> None:
    advice = "Choose another --run-dir, or use `playfield resume`, which takes --steps."
    wanted, recorded = as_layer(config.as_toml()), as_layer(read_toml(folder.config))
    usual = defaults(type(config.agent))
    newer = {
        place for place in wanted.keys() - recorded.keys() if wanted[place] == usual.get(place)
    }
    grown = (
        {("", "seeds")} if 0 < recorded.get(("", "seeds"), 0) < (config.run.seeds or 0) else set()
    )
    _refuse_differences(folder, wanted, FREE | newer | grown, advice)


def check_same_spaces(folder: RunFolder, spaces: Spaces) -> None:
    """Settings alone cannot tell two lambdas apart, or an env from its edited self."""
    with contextlib.suppress(arrays.Damaged):  # or not saved yet
        saved = Spaces.from_data(arrays.load(folder.policy("last"))[0]["spaces"])
        if saved.spec != spaces.spec:
            raise UsageError(
                f"{folder.path} holds a run with the spaces {saved}, and this env has {spaces}."
            )


def check_same_env(folder: RunFolder, config: Config) -> None:
    """An env that is named again may be in another file, or be passed from Python."""
    recorded = as_layer(read_toml(folder.config))
    wanted = {place: value for place, value in recorded.items() if place[0] != "env"}
    wanted |= as_layer({"env": config.as_toml()["env"]})
    advice = "Only --env.workers, --env.timeout and --env.resume may change."
    is_same = usercode.short_name(recorded["env", "id"]) == usercode.short_name(config.env_id)
    _refuse_differences(folder, wanted, FREE | {("env", "id")} if is_same else FREE, advice)


def _refuse_differences(
    folder: RunFolder, wanted: Layer, free: set[tuple[str, str]], advice: str
) -> None:
    recorded = as_layer(read_toml(folder.config))
    differences = [
        f"{dotted(*place)} is {recorded.get(place, 'not set')} there, and "
        f"{wanted.get(place, 'not set')} here"
        for place in sorted((recorded.keys() | wanted.keys()) - free)
        if usercode.portable(recorded.get(place)) != usercode.portable(wanted.get(place))
    ]
    if differences:
        raise UsageError(
            f"{folder.path} holds a run with other settings: {'; '.join(differences[:5])}. {advice}"
        )
