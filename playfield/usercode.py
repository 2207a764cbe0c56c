"""Finding the user's own envs, wrappers, torsos and agents, and reporting what they raise.

A reference is `file.py:Name` or `package.module:Name`. What only this process can reach, such as
a class in a notebook, is `<Name from Python>`.
"""

import contextlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle

from playfield.errors import PlayfieldError, UsageError, UserCodeError, WorkerTraceback, unknown

T = TypeVar("T")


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


def reference_to(thing: Any) -> str:
    """A class, function or object as a run records it. Typed paths become absolute."""
    if isinstance(thing, str):
        place, _, name = thing.rpartition(":")
        if thing.endswith(".py"):
            raise UsageError(f"name what to take from that file too, as in {thing}:MyClass.")
        return f"{Path(place).expanduser().resolve()}:{name}" if place.endswith(".py") else thing
    name = getattr(thing, "__qualname__", type(thing).__name__)
    module = sys.modules.get(getattr(thing, "__module__", ""))
    # Importing a script to find a class would run the script, training and all.
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not thing:
        return f"<{name.rpartition('.')[2].strip('<>')} from Python>"
    file = None if module.__package__ else getattr(module, "__file__", None)
    return f"{file or module.__name__}:{name}"


def is_reference(text: str) -> bool:
    return ":" in text or not is_importable(text)


def is_importable(reference: str) -> bool:
    return not reference.startswith("<")


def short_name(reference: str) -> str:
    return reference.rpartition(":")[2].removeprefix("<").removesuffix(" from Python>")


def find_class(reference: str, base: type[T], may_import: bool = True) -> type[T]:
    """What cannot or may not be imported is looked for among the classes that are defined."""
    place, name = reference.rpartition(":")[0], short_name(reference)
    if place and may_import:
        found = find(reference)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise UsageError(f"{reference} is not a subclass of {base.__module__}.{base.__name__}.")
        return found
    defined = [kind for kind in _subclasses(base) if kind.__name__ == name]
    # Playfield's own classes, and those of other libraries, may share the name.
    own = [kind for kind in defined if not is_importable(reference_to(kind))] or [
        kind for kind in defined if not kind.__module__.startswith(("playfield.", "flax."))
    ]
    if not own:
        raise UsageError(
            f"this run needs the class {reference}, which is not imported unasked. If you trust "
            f"it, define or import {name} first, or name its file with --import."
        )
    return own[-1]  # in a notebook, the newest definition


def find(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    members = callables_in(place)
    if name not in members:
        raise unknown("name", name, members, f"{place} has no such class or function.")
    return members[name]


def callables_in(place: str) -> dict[str, Any]:
    return {name: member for name, member in vars(import_place(place)).items() if callable(member)}


def import_place(place: str) -> ModuleType:
    """Imports a module or a .py file, with its neighbours and the working directory in reach."""
    path = Path(place).expanduser().resolve()
    is_file = place.endswith(".py")
    for folder in [Path.cwd(), path.parent] if is_file else [Path.cwd()]:
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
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
    for name in own, spare:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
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


def _subclasses(base: type[T]) -> Iterator[type[T]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)
