"""Finding the user's own envs, wrappers, torsos and agents, and reporting what they raise.

A reference is `file.py:Name` or `package.module:Name`. What only this process can reach, such as
a class in a notebook, is `<Name from Python>`.
"""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import itertools
import os
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from playfield.errors import PlayfieldError, UsageError, UserCodeError, WorkerTraceback, unknown

_passed: dict[str, Any] = {}  # what only this process can reach, by its reference
_edited_at: dict[Path, int] = {}  # of each file, when it was last asked for


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Marks what the user's own code raises, so that their traceback is shown."""
    try:
        yield
    except PlayfieldError:
        raise
    except Exception as error:
        raise UserCodeError(f"{doing} raised {type(error).__name__}: {error}") from error


def users_traceback(error: BaseException) -> str:
    """The traceback of `error`'s cause without Playfield's frames, if the user's code raised."""
    if not isinstance(error, UserCodeError) or error.__cause__ is None:
        return ""
    if isinstance(error.__cause__, WorkerTraceback):
        return str(error.__cause__)
    report = traceback.TracebackException.from_exception(error.__cause__)
    ours = (f"{Path(__file__).parent}{os.sep}", "<frozen ")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return "".join(report.format())


def reference_to(thing: Any, keep: bool = True) -> str:
    """As a run records it, with typed paths made absolute. `find` needs the thing to be kept."""
    if isinstance(thing, str):
        place, _, name = thing.rpartition(":")
        if thing.endswith(".py"):
            raise UsageError(f"name what to take from that file too, as in {thing}:MyClass.")
        return f"{Path(place).expanduser().resolve()}:{name}" if place.endswith(".py") else thing
    name = getattr(thing, "__qualname__", type(thing).__name__)
    module = sys.modules.get(getattr(thing, "__module__", ""))
    # Importing a script to find a class would run the script, training and all.
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not thing:
        name = name.rpartition(".")[2].strip("<>")
        numbers = itertools.chain([""], (f" #{number}" for number in itertools.count(2)))
        references = (f"<{name}{number} from Python>" for number in numbers)
        return next(
            each for each in references if not keep or _passed.setdefault(each, thing) is thing
        )
    file = None if module.__package__ else getattr(module, "__file__", None)
    return f"{file or module.__name__}:{name}"


def is_reference(text: str) -> bool:
    return ":" in text or not is_importable(text)


def is_importable(reference: str) -> bool:
    return not reference.startswith("<")


def is_in_reach(reference: str) -> bool:
    """Whether it is importable, and its file has not gone."""
    place = reference.rpartition(":")[0]
    return is_importable(reference) and (not place.endswith(".py") or Path(place).exists())


def short_name(reference: str) -> str:
    return re.sub(r"^<|( #\d+)? from Python>$", "", reference.rpartition(":")[2])


def portable(value: Any) -> Any:
    """Code may have moved to another folder, or have been defined again in a notebook."""
    if not isinstance(value, str):
        return value
    return re.sub(r'[^"]*/(?=[^"/]*\.py:)| #\d+(?= from Python>)', "", value)


def find_class[T](reference: str, base: type[T], may_import: bool = True) -> type[T]:
    """What cannot or may not be imported is looked for among the classes that are defined."""
    place, name = reference.rpartition(":")[0], short_name(reference)
    if reference in _passed or (place and may_import):
        found = find(reference)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise UsageError(f"{reference} is not a subclass of {base.__module__}.{base.__name__}.")
        return found
    defined = [kind for kind in _subclasses(base) if kind.__name__ == name]
    # Playfield's and Flax's own classes may share the name.
    own = [kind for kind in defined if not kind.__module__.startswith(("playfield.", "flax."))]
    if not own:
        raise UsageError(
            f"this run needs the class {reference}, which is not imported unasked. If you trust "
            f"it, define or import {name} first, or name its file with --import."
        )
    return own[-1]  # in a notebook, the newest definition


def find(reference: str) -> Any:
    if reference in _passed:
        return _passed[reference]
    if not is_importable(reference):
        raise UsageError(f"this run needs {reference}, so it must be passed from Python again.")
    place, _, name = reference.rpartition(":")
    members = callables_in(place)
    if name not in members:
        raise unknown("name", name, members, f"{place} has no such class or function.")
    return members[name]


def callables_in(place: str) -> dict[str, Any]:
    return {name: member for name, member in vars(import_place(place)).items() if callable(member)}


def local_home(reference: str) -> Path | None:
    """The working directory, if the module that is named would come from there."""
    place = reference.rpartition(":")[0]
    top = place.partition(".")[0]
    if not top.isidentifier() or place.endswith(".py"):
        return None
    return Path.cwd() if importlib.machinery.PathFinder.find_spec(top, [str(Path.cwd())]) else None


def import_place(place: str) -> ModuleType:
    """Imports a module or a .py file, with its neighbours and the working directory in reach."""
    path = Path(place).expanduser().resolve()
    is_file = place.endswith(".py")
    # Only the folder of what was named goes first, so no other can replace an installed module.
    home = path.parent if is_file else local_home(f"{place}:")
    if home and str(home) not in sys.path[:1]:
        sys.path.insert(0, str(home))
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    with users_code(f"importing {place}"):
        if is_file:
            return _import_file(path)
        try:
            return importlib.import_module(place)
        except ModuleNotFoundError as error:
            if f"{place}.".startswith(f"{error.name}."):
                raise UsageError(f"there is no module named {place!r}.") from None
            raise


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        neighbours = [file.name for file in path.parent.glob("*.py")]
        raise unknown("file", path.name, neighbours, f"It is not in {path.parent}.")
    # Where its own name is taken, as that of random.py is, a file gets one that replaces nothing.
    own, spare = path.stem, f"_playfield_{hash(path):x}"
    was_edited = _edited_at.setdefault(path, edited := path.stat().st_mtime_ns) != edited
    _edited_at[path] = edited
    for name in own, spare:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            if not was_edited:
                return sys.modules[name]
            del sys.modules[name]  # as between two cells of a notebook
    found = own.isidentifier() and own not in sys.modules and importlib.util.find_spec(own)
    if found and found.origin == str(path):
        return importlib.import_module(own)
    spec = importlib.util.spec_from_file_location(spare, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spare] = importlib.util.module_from_spec(spec)
    with contextlib.ExitStack() as undo:
        undo.callback(sys.modules.pop, spare)
        spec.loader.exec_module(module)
        undo.pop_all()
    cloudpickle.register_pickle_by_value(module)  # a worker could not import it by that name
    return module


def _subclasses[T](base: type[T]) -> Iterator[type[T]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)
