"""How much memory there is, and whether a run fits in it."""

import math
from pathlib import Path

import jax
import psutil

from playfield.errors import UsageError
from playfield.replay.storage import DeviceStorage, HostStorage
from playfield.timestep import Tree

RESERVE = 1.0e9  # for compiled programs, their scratch memory and the emulators
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def host_bytes() -> int:
    available = psutil.virtual_memory().available
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        return min(available, int(limit) - psutil.Process().memory_info().rss)
    return available


def device_bytes() -> int:
    statistics = (
        jax.config.values["jax_default_device"] or jax.local_devices()[0]
    ).memory_stats()  # a CPU has none
    return statistics["bytes_limit"] - statistics["bytes_in_use"] if statistics else host_bytes()


def size_of(tree: Tree) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def readable(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"


def check_working_memory(needed: int) -> None:
    if needed > (available := device_bytes()):
        raise UsageError(
            f"the network and its batches need about {readable(needed)}, but only "
            f"{readable(available)} is free. Lower --env.num-envs, --agent.rollout-length or the "
            "size of the batch or network."
        )


def check_seeds(seeds: int, each: int, room: int) -> None:
    if seeds * each > room:
        raise UsageError(
            f"{seeds} seeds of a JAX env train at once, and need about {readable(seeds * each)}, "
            f"but only {readable(room)} is free. Lower --seeds or --replay.capacity."
        )


def choose_storage(
    wanted: str, capacity: int, observation_bytes: float, working_bytes: int
) -> DeviceStorage | HostStorage:
    """The device if replay fits there, else the host. Bytes are those of one device's share."""
    room = {"device": device_bytes() - working_bytes, "host": host_bytes()}
    if jax.default_backend() == "cpu":
        room["host"] = room["device"]  # one and the same memory
    places = list(room) if wanted == "auto" else [wanted]
    needed = capacity * observation_bytes
    usable = {place: max(room[place] - RESERVE, room[place] / 2) for place in places}
    for place in places:
        if needed <= usable[place]:
            return DeviceStorage() if place == "device" else HostStorage()
    most = max(usable.values())
    # Rounded well down, so that it still fits when free memory has moved a little.
    suggestion = int(float(f"{0.9 * most / observation_bytes:.2g}"))
    raise UsageError(
        f"--replay.capacity {capacity:,} needs {readable(needed)}, but only "
        f"{readable(most)} is free for it. --replay.capacity {suggestion} would fit."
    )
