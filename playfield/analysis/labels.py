"""Names for groups of runs: as short as they can be, and never the same for two groups."""

from collections.abc import Callable, Collection

from playfield import usercode
from playfield.analysis.runs import Run, Task
from playfield.envs import atari
from playfield.training.settings import Layer, dotted, presets

AGENT, PRESET = ("agent", "name"), ("", "preset")


def short_tasks(tasks: Collection[Task]) -> dict[Task, Task]:
    """Without the folders of the user's files, unless those tell two apart."""
    return _shortened(tasks, lambda task: Task(*map(usercode.portable, (task.protocol, task.env))))


def labels(runs: list[Run]) -> list[str]:
    """The agent, and whichever settings tell its runs apart."""
    keys = [repr(sorted(run.settings.items())) for run in runs]
    distinct, found = dict(zip(keys, runs, strict=True)), {}
    agents = {str(run.settings[AGENT]) for run in runs}
    for agent, name in _shortened(agents, usercode.short_name).items():
        alike = {key: run for key, run in distinct.items() if str(run.settings[AGENT]) == agent}
        settings = [run.settings for run in alike.values()]
        places = sorted({place for each in settings for place in each})
        differing = [at for at in places if len({repr(each.get(at)) for each in settings}) > 1]
        brief = {key: _brief(run, differing) for key, run in alike.items()}
        for key, run in alike.items():
            full = [f"{dotted(*at)}={run.settings[at]}" for at in differing if at in run.settings]
            is_clear = list(brief.values()).count(brief[key]) == 1
            found[key] = " ".join([name, *(brief[key] if is_clear else full)])
    return [found[key] for key in keys]


def _brief(run: Run, differing: list[tuple[str, str]]) -> list[str]:
    settings = run.settings
    shown = [place for place in differing if place in settings]
    if PRESET in shown:  # its name stands for what presets set
        kind = "atari" if atari.is_atari(run.env_id) else "other"
        known = presets(str(settings[AGENT]), kind)
        usual: Layer = {place: settings.get(place) for preset in known.values() for place in preset}
        usual |= known.get(settings[PRESET], {})
        shown = [place for place in shown if usual.get(place) != settings[place]]
    return [f"{key}={usercode.portable(settings[group, key])}" for group, key in shown]


def _shortened[T](names: Collection[T], shorten: Callable[[T], T]) -> dict[T, T]:
    short = [shorten(name) for name in names]
    return {
        name: own if short.count(own) == 1 else name for name, own in zip(names, short, strict=True)
    }
