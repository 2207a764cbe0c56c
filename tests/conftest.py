import os
import shlex

import hypothesis
import pytest

from playfield.commands.main import main

# The tests' programs are tiny, so compiling them well takes longer than running them badly.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """Keeps runs and trust markers out of the checkout and the home folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def run(capsys):
    """Runs a command line, and returns its output, or its errors if it is meant to fail."""

    def run(line, status=0):
        code = main(shlex.split(line))
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else printed.out

    return run
