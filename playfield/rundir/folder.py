"""The files of a run."""

import contextlib
import itertools
import json
import re
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from playfield.errors import UsageError, unknown

CHECKPOINTS = ("last", "best")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` only once it is completely written."""
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def choose(cls, path: str | Path | None, label: str) -> "RunFolder":
        """Where a new run will go. Nothing is written yet."""
        if path is None:
            stem = re.sub(r"[^\w-]+", "-", label).strip("-") + time.strftime("-%Y%m%d-%H%M%S")
            names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
            return cls(next(Path("runs", n) for n in names if not Path("runs", n).exists()))
        folder = cls(Path(path).expanduser())
        if folder.path.exists() and (not folder.path.is_dir() or any(folder.path.iterdir())):
            raise folder._taken()
        return folder

    @classmethod
    def existing(cls, path: str | Path) -> "RunFolder":
        folder = cls(Path(str(path)).expanduser())
        if not folder.config.is_file():
            runs = [str(config.parent) for config in folder.path.parent.glob("*/config.toml")]
            raise unknown("run", str(path), runs, "A run is a folder with a config.toml.")
        return folder

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def episodes(self) -> Path:
        return self.path / "episodes.csv"

    def policy(self, checkpoint: str) -> Path:
        if checkpoint not in CHECKPOINTS:
            raise unknown("checkpoint", checkpoint, CHECKPOINTS)
        return self.path / "checkpoints" / f"policy-{checkpoint}.npz"

    def create(self, config: dict[str, Any]) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # This fails for the second of two runs that chose the same folder at once.
            (self.path / "checkpoints").mkdir()
            self.config.write_text(tomli_w.dumps(config), encoding="utf-8")
        except FileExistsError:
            raise self._taken() from None
        except OSError as error:
            raise UsageError(f"cannot write to {self.path}: {error.strerror}.") from None

    def discard(self) -> None:
        """Undoes `create` and the opening of the logs, and leaves any other file."""
        for file in self.config, self.episodes, *self.path.glob("events.out.tfevents.*"):
            file.unlink()
        with contextlib.suppress(OSError):
            (self.path / "checkpoints").rmdir()
            self.path.rmdir()

    def write_summary(self, summary: dict[str, Any]) -> None:
        with replacing(self.path / "summary.json") as scratch:
            scratch.write_text(json.dumps(summary, indent=2) + "\n")

    def _taken(self) -> UsageError:
        return UsageError(
            f"{self.path} is already in use, and nothing in it is overwritten. Choose another "
            "--run-dir, or leave it out to get a new folder under runs/."
        )
