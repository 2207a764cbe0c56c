"""episodes.csv and the TensorBoard events."""

import os
import textwrap
import time
from collections.abc import Mapping
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from playfield.rundir.folder import RunFolder


class NoLog:
    """For the processes of a run that leave logging to another."""

    def episode(self, step: int, score: float, length: int, seconds: float) -> None:
        pass

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        pass

    def image(self, step: int, tag: str, encoded: bytes, size: tuple[int, int]) -> None:
        pass

    def sizes(self) -> dict[str, int]:
        return {}

    def close(self) -> None:
        pass


class RunLog(NoLog):
    def __init__(self, folder: RunFolder, step: int, sizes: Mapping[str, int]) -> None:
        """Goes on from `step`, at which the files had these `sizes`. What came later is cut off."""
        for file in *folder.events, folder.episodes:
            if file.name not in sizes:
                file.unlink(missing_ok=True)
            elif file.exists() and file.stat().st_size > sizes[file.name]:
                os.truncate(file, sizes[file.name])
        self._folder = folder
        self._episodes = folder.episodes.open("a")
        if not self._episodes.tell():
            self._episodes.write("step,return,length,seconds\n")
        self._events = (folder.path / f"events.out.tfevents.{time.time_ns()}").open("wb")
        self._write(0, file_version="brain.Event:2")
        # This makes a TensorBoard that is already open drop the points that were cut off.
        self._write(step and step + 1, session_log=SessionLog(status=SessionLog.START))
        # Indented, the settings are a Markdown code block, and the user's text stays text.
        settings = textwrap.indent(folder.config.read_text("utf-8"), "    ")
        self._write(step, summary=text_pb("settings", settings))

    def episode(self, step: int, score: float, length: int, seconds: float) -> None:
        self._episodes.write(f"{step},{score},{length},{seconds:.2f}\n")

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        points = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step, summary=Summary(value=points))
        self._episodes.flush()

    def image(self, step: int, tag: str, encoded: bytes, size: tuple[int, int]) -> None:
        image = Summary.Image(width=size[0], height=size[1], encoded_image_string=encoded)
        self._write(step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def sizes(self) -> dict[str, int]:
        """Of the files, once all that has been logged is on the disk."""
        for stream in self._episodes, self._events:
            stream.flush()
            os.fsync(stream.fileno())
        files = *self._folder.events, self._folder.episodes
        return {file.name: file.stat().st_size for file in files}

    def close(self) -> None:
        with self._episodes, self._events:
            pass

    def _write(self, step: int, **content: Any) -> None:
        event = Event(wall_time=time.time(), step=step, **content)
        RecordWriter(self._events).write(event.SerializeToString())
        self._events.flush()
