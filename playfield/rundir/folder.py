"""The files of a run."""

import contextlib
import itertools
import json
import os
import re
import time
import tomllib
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from playfield.errors import UsageError, unknown

CHECKPOINTS = ("last", "best")
PARTIAL = ".partial-"
SCORE_EPISODES = 20  # a run's score is the mean of this many
_LOCK = ".lock"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` only once it is completely written."""
    scratch = path.with_name(f"{PARTIAL}{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


@contextlib.contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """`replacing`, for a path that the user chose. It is tried before any work is done."""
    with contextlib.ExitStack() as stack:
        with writable(path):
            if path.is_dir():
                raise UsageError(f"cannot write to {path}: it is a folder.")
            scratch = stack.enter_context(replacing(path))
            scratch.touch()
        yield scratch


@contextlib.contextmanager
def writable(path: Path) -> Iterator[None]:
    """Around the first write to a path that the user chose."""
    try:
        yield
    except OSError as error:
        reason = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"cannot write to {path}: {reason}.") from None


def as_file_name(label: str) -> str:
    return re.sub(r"[^\w-]+", "-", label).strip("-")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().split("\n")[-1]
        odd = {unicodedata.name(letter, "control code") for letter in line if not letter.isascii()}
        cause = f" It holds a {', '.join(sorted(odd)).lower()}." if odd else ""
        raise UsageError(
            f"{path} is not valid TOML: {error}. The line is {line!r:.200}.{cause} A setting is "
            'written key = 0.5, key = true or key = "text".'
        ) from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def choose(cls, path: str | Path | None, label: str) -> RunFolder:
        """Where a run will go, or already is. Nothing is written yet."""
        if path is None:
            # Runs that a shell loop starts together share their second, but not their process.
            stem = f"{as_file_name(label)}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
            names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
            return cls(next(Path("runs", n) for n in names if not Path("runs", n).exists()))
        folder = cls(Path(path).expanduser())
        others = [file for file in folder.path.glob("*") if not file.name.startswith(".")]
        if folder.path.is_file() or (others and not folder.holds_run):
            raise UsageError(
                f"{folder.path} is already in use, and nothing in it is overwritten. Choose "
                "another --run-dir, or leave it out to get a new folder under runs/."
            )
        return folder

    @classmethod
    def existing(cls, path: str | Path) -> RunFolder:
        folder = cls(Path(str(path)).expanduser())
        if not folder.holds_run:
            runs = [str(config.parent) for config in folder.path.parent.glob("*/config.toml")]
            raise unknown("run", str(path), runs, "A run is a folder with a config.toml.")
        return folder

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def holds_run(self) -> bool:
        return self.config.is_file()

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def has_results(self) -> bool:
        return self.summary.exists() or self.checkpoints.exists() or any(self.path.glob("seed_*"))

    @property
    def saved_marker(self) -> Path:
        """Tells a run whose checkpoints have gone from one that never saved any."""
        return self.path / ".checkpointed"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def events(self) -> list[Path]:
        return sorted(self.path.glob("events.out.tfevents.*"))

    @property
    def episodes(self) -> Path:
        return self.path / "episodes.csv"

    def of_seed(self, seed: int) -> RunFolder:
        return RunFolder(self.path / f"seed_{seed}")

    def of_host(self, index: int) -> RunFolder:
        """Where a process keeps its checkpoints."""
        return RunFolder(self.path / f"host_{index}") if index else self

    def policy(self, checkpoint: str) -> Path:
        if checkpoint not in CHECKPOINTS:
            raise unknown("checkpoint", checkpoint, CHECKPOINTS)
        return self.checkpoints / f"policy-{checkpoint}.npz"

    def saved_policy(self, checkpoint: str) -> Path:
        if not (path := self.policy(checkpoint)).exists():
            if seeds := sorted(self.path.glob("seed_*")):
                raise UsageError(f"{self.path} holds several runs. Name one, such as {seeds[0]}.")
            reason = "needs --eval-every" if checkpoint == "best" else "takes up to two minutes"
            raise UsageError(
                f"{self.path} has no {checkpoint} checkpoint, which {reason} in training."
            )
        return path

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Makes this process the folder's only writer, until the block or the process ends."""
        # Writing through a link in a stranger's folder would change files outside it.
        if link := next((file for file in self.path.rglob("*") if file.is_symlink()), None):
            raise UsageError(f"{link} is a link, and a run is never written through one.")
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        with writable(self.path):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise UsageError(f"another process is training in {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def write_config(self, config: dict[str, Any]) -> None:
        with replacing(self.config) as scratch:
            scratch.write_text(tomli_w.dumps(config), encoding="utf-8")

    def discard(self) -> None:
        """Removes what a run writes before its first iteration, and leaves any other file."""
        for file in self.config, self.episodes, self.path / _LOCK, *self.events:
            file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def read_summary(self) -> dict[str, Any]:
        """Empty while the run trains, and after it was killed."""
        try:
            return dict(json.loads(self.summary.read_text()))
        except OSError, TypeError, ValueError:
            return {}

    def write_summary(self, summary: dict[str, Any]) -> None:
        with replacing(self.summary) as scratch:
            scratch.write_text(json.dumps(summary, indent=2) + "\n")
