import gc
import os
import shlex
from pathlib import Path

import hypothesis
import pytest

from playfield.commands.main import status_of

# The tests' programs are tiny, so most of their time would go to compiling them well.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
)
# The rest goes to tracing, which these make cheaper.
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
os.environ["FLAX_PROFILE"] = "false"
gc.set_threshold(200_000, 50)
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parents[1] / ".jax_cache")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"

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
        code = status_of(shlex.split(line))
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else printed.out

    return run
