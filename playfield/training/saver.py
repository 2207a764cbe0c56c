"""The whole state of a run, into a checkpoint and back."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from playfield.errors import RunError, UsageError
from playfield.replay.ring import RingState
from playfield.rundir import checkpoints
from playfield.rundir.arrays import Damaged
from playfield.rundir.folder import RunFolder
from playfield.training import hosts
from playfield.training.named_arrays import named, shaped_like
from playfield.training.replay_files import ReplayFiles, Span
from playfield.training.state import RunState
from playfield.training.trainer import Trainer


class Restored(NamedTuple):
    state: RunState
    records: dict[str, Any]  # the loop's own plain data
    damaged: list[str]  # why newer checkpoints were passed over
    restarted: int  # envs that could not be brought back


class Saver:
    """Keeps the last two checkpoints. Each process saves what it holds, at the same steps."""

    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self._trainer, self._run, self._folder = (
            trainer,
            folder,
            folder.of_host(jax.process_index()),
        )
        self._replay = trainer.ring and ReplayFiles(
            self._folder.checkpoints / "replay", trainer.ring, trainer.replay_bytes, trainer.devices
        )
        self._spans: list[Span] = []
        self._newest_files: list[Path] = []

    def save(self, state: RunState, records: dict[str, Any]) -> None:
        try:
            spans = self._spans
            if self._replay:
                agent = self._trainer.config.agent
                rows = (state.rollouts - agent.lag) * agent.rollout_length
                spans = self._replay.save(_ring_of(state), rows, spans)
            arrays = {"run": named(_core(state))}
            if state.collector.envs is None:
                arrays["envs"] = self._trainer.collector.journal.state()
            data = {"records": records, "replay": spans, "hosts": jax.process_count()}
            path = checkpoints.save(self._folder, state.steps, data, arrays)
        except (OSError, ValueError) as error:  # orbax's storage raises ValueError on a full disk
            raise RunError(
                f"the checkpoint at step {state.steps:,} could not be saved: {error!s:.300}. "
                "Earlier ones are as they were, and `playfield resume` goes on from there."
            ) from None
        hosts.meet()  # nothing older goes until every process has this one
        self._run.saved_marker.touch()
        earlier = self._newest_files
        self._note_newest(path, spans)
        checkpoints.keep_only(self._folder, {*earlier, *self._newest_files})

    def restore(self) -> Restored | None:
        """From the newest checkpoint that is whole. None if the run has not saved one."""
        own, damaged = checkpoints.steps(self._folder), []
        for step in sorted(set(own).intersection(*hosts.from_all(own)), reverse=True):
            path, problem = checkpoints.path_of(self._folder, step), ""
            try:
                data, arrays = checkpoints.load(path)
                self._check_hosts(data)
                spans = [(start, stop) for start, stop in data["replay"]]
                state = self._filled(arrays["run"], spans)
            except Damaged as error:
                problem = str(error)
            except ValueError as error:
                if isinstance(error, UsageError):
                    raise
                raise UsageError(f"{path} does not fit this env and network: {error}.") from None
            if problems := [text for text in hosts.from_all(problem) if text]:
                damaged += problems
                continue
            lost = np.zeros(len(state.collector.tally.scores), bool)
            if "envs" in arrays:
                replay = self._trainer.config.env.resume == "replay"
                lost = hosts.joined(self._trainer.collector.journal.restore(arrays["envs"], replay))
                state = state._replace(
                    collector=state.collector.cut(lost, hosts.own_share(len(lost)))
                )
            for newer in own[: own.index(step)]:
                checkpoints.set_aside(checkpoints.path_of(self._folder, newer))
            self._note_newest(path, spans)
            return Restored(state, data["records"], damaged, int(lost.sum()))
        if damaged or self._run.saved_marker.exists():
            self._check_hosts({"hosts": 1 + len(list(self._run.path.glob("host_*")))})
            raise UsageError(
                f"{self._run.path} has no checkpoint to go on from: "
                f"{'; '.join(damaged) or 'they have been removed'}. A new run can start "
                "from its weights with --init-from."
            )
        return None

    def _check_hosts(self, data: dict[str, Any]) -> None:
        if (count := data.get("hosts", 1)) != jax.process_count():
            raise UsageError(
                f"{self._run.path} was saved with --hosts.count {count}, and goes on only with "
                "that. A new run can start from its weights with --init-from."
            )

    def _filled(self, saved: dict[str, Any], spans: list[Span]) -> RunState:
        blank = self._trainer.init()
        state = shaped_like(_core(blank), saved)
        actor = state.collector.actor._replace(rows=blank.collector.actor.rows)
        state = state._replace(collector=state.collector._replace(actor=actor))
        if not self._replay:
            return state
        full = self._replay.load(_ring_of(blank), spans)
        return _map_ring(lambda ring: ring._replace(frames=full.frames, rows=full.rows), state)

    def _note_newest(self, path: Path, spans: list[Span]) -> None:
        self._spans = spans
        self._newest_files = [path, *(map(self._replay.path, spans) if self._replay else [])]


def _core(state: RunState) -> RunState:
    """Without replay's contents, or the actor's rows, which each rollout overwrites."""
    state = _map_ring(lambda ring: ring._replace(frames=None, rows=None), state)
    actor = state.collector.actor._replace(rows=None)  # type: ignore[arg-type]
    return state._replace(collector=state.collector._replace(actor=actor))


def _is_ring(node: Any) -> bool:
    return isinstance(node, RingState)


def _ring_of(state: RunState) -> RingState:
    return next(filter(_is_ring, jax.tree.leaves(state, _is_ring)))


def _map_ring(change: Callable[[Any], RingState], state: RunState) -> RunState:
    return jax.tree.map(lambda n: change(n) if _is_ring(n) else n, state, is_leaf=_is_ring)
