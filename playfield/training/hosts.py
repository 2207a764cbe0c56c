"""The processes of a run, on JAX's distributed runtime. A lone process is the simplest case."""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from playfield.errors import HostLost, UsageError
from playfield.timestep import TimeStep, Tree
from playfield.training.host_settings import HostSettings

HEARTBEAT_SECONDS = 60
_JOINING = "joining"
LOOPBACK = "localhost", "127.", "[::1]"


def connect(settings: HostSettings) -> None:
    """Joins the other processes, if there are to be any. JAX must not have computed yet."""
    address, count, index = settings.coordinator, settings.count, settings.index
    if jax.distributed.is_initialized() or count == 1:
        return
    if not settings.is_slurms:
        if address is count is index is None:
            return
        if address is None or count is None or index is None:
            raise UsageError("give all of --hosts.coordinator, --hosts.count and --hosts.index.")
        if index >= count:
            raise UsageError(f"--hosts.index counts from 0, so it must be below {count}.")
    jax.config.update("jax_enable_preemption_service", False)  # it would take over SIGTERM
    if sys.platform == "linux":
        # Otherwise Gloo's thread preempts the one that it waits for, at 3 ms for each exchange.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    attempt: Future[None] = Future()

    def join() -> None:
        try:
            jax.distributed.initialize(
                address,
                count,
                index,
                cluster_detection_method="slurm" if settings.is_slurms else "deactivate",
                coordinator_bind_address=address if str(address).startswith(LOOPBACK) else None,
                # When its own time is up, JAX aborts the process.
                initialization_timeout=int(settings.timeout) + 60,
                heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
                shutdown_timeout_seconds=HEARTBEAT_SECONDS,
            )
            attempt.set_result(None)
        except Exception as error:
            attempt.set_exception(error)

    threading.Thread(target=join, name=_JOINING, daemon=True).start()
    try:
        attempt.result(settings.timeout)
    except TimeoutError:
        raise HostLost(
            f"the processes did not all meet at {address or 'the first node'} in "
            f"{settings.timeout:g} seconds. Check that each is running with its own --hosts.index, "
            "that process 0 is at that address and that the port is open, or raise "
            "--hosts.timeout."
        ) from None
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"cannot join the other processes: {error}") from None


def has_called() -> bool:
    """Whether this process has joined others, or has tried to."""
    return jax.distributed.is_initialized() or any(
        each.name == _JOINING for each in threading.enumerate()
    )


def is_leader() -> bool:
    """The one process that logs."""
    return jax.process_index() == 0


def own_share(total: int) -> slice:
    size = total // jax.process_count()
    return slice(jax.process_index() * size, (jax.process_index() + 1) * size)


def joined(tree: Tree, axis: int = 0) -> Tree:
    """Every process's NumPy arrays, side by side. All must call it together."""
    if jax.process_count() == 1:
        return tree
    leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, tree))
    # As bytes, which makes one message of them, and keeps JAX from narrowing 64 bits.
    message = np.frombuffer(b"".join(leaf.tobytes() for leaf in leaves), np.uint8)
    ends = np.cumsum([leaf.nbytes for leaf in leaves])[:-1]
    pieces = np.split(multihost_utils.process_allgather(message), ends, axis=1)
    return jax.tree.unflatten(
        structure,
        [
            np.concatenate(list(piece.copy().view(leaf.dtype).reshape(-1, *leaf.shape)), axis)
            for piece, leaf in zip(pieces, leaves, strict=True)
        ],
    )


def from_all(data: Any) -> list[Any]:
    """Each process's plain data, in order."""
    if jax.process_count() == 1:
        return [data]
    text = json.dumps(data).encode()
    longest = joined(np.array([len(text)])).max()
    rows = joined(np.frombuffer(text.ljust(longest), np.uint8)[None])
    return [json.loads(row.tobytes()) for row in rows]


def anywhere(*flags: bool) -> list[bool]:
    """For each flag, whether any process raises it."""
    if jax.process_count() == 1:
        return list(flags)
    return joined(np.array([flags])).any(0).tolist()


def meet() -> None:
    anywhere(False)


def pooled(
    rows: TimeStep, infos: list[dict[str, float]]
) -> tuple[TimeStep, list[dict[str, float]]]:
    """The [T, B] outcomes of all processes' envs. Final infos stay where they are."""
    if jax.process_count() == 1:
        return rows, infos
    rows, own = joined(rows, axis=1), iter(infos)
    share = own_share(rows.last.shape[1])
    return rows, [
        next(own) if share.start <= env < share.stop else {} for env in rows.last.nonzero()[1]
    ]


def check_same(settings: dict[str, Any]) -> None:
    first, *others = from_all(settings)
    for index, theirs in enumerate(others, 1):
        for key in sorted(first.keys() | theirs.keys()):
            if first.get(key) != theirs.get(key):
                raise UsageError(
                    f"{key} is {first.get(key)} in process 0, and {theirs.get(key)} in process "
                    f"{index}. Run the same command on each, in a folder that all share. For "
                    "separate runs under one srun, add --hosts.count 1."
                )


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Says what it means when an exchange fails."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or not any(word in str(error) for word in ("Gloo", "NCCL")):
            raise
        raise HostLost(
            "another process has stopped; its own output says why. The same command on every "
            "host goes on from the last checkpoint, if one was saved."
        ) from None
