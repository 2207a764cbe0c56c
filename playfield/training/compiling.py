"""Keeps compiled programs on disk, so that the next run of the same shapes starts sooner."""

import os
from pathlib import Path

import jax

MOST_BYTES = 2**27  # beyond which those used longest ago go. Each write lists the whole folder


def remember_compilations() -> None:
    """Leaves alone a cache that the user has set up, or turned off."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "playfield").expanduser()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
