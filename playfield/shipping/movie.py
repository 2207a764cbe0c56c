"""Streams pictures through ffmpeg, into an MP4 or a GIF."""

import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import PIL.Image

from playfield.errors import RunError, UsageError, require
from playfield.rundir.folder import output_file

FASTEST_GIF = 50  # frames a second. Browsers play a faster one slowly
ENCODERS = {
    # Players need yuv420p, and that needs even sides.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -preset veryfast -crf 20 "
    "-pix_fmt yuv420p -movflags +faststart",
    # Each frame has a palette of its own, since one for all would need them all in memory.
    ".gif": "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none",
}


def check_movie(path: Path) -> None:
    if path.suffix.lower() not in ENCODERS:
        raise UsageError(f"--out must end in {' or '.join(ENCODERS)}, and is {path}.")
    require("video", "imageio_ffmpeg")


@contextlib.contextmanager
def movie(path: Path, fps: float) -> Iterator[Callable[[PIL.Image.Image], None]]:
    """Gives a function that adds a picture. `path` appears only once it is whole."""
    from imageio_ffmpeg import get_ffmpeg_exe

    kind = path.suffix.lower()
    fps = min(fps, FASTEST_GIF) if kind == ".gif" else fps
    with output_file(path) as scratch, tempfile.TemporaryFile("w+") as complaints:
        ffmpeg = None

        def add(picture: PIL.Image.Image) -> None:
            nonlocal ffmpeg
            if ffmpeg is None:
                size = f"{picture.width}x{picture.height}"
                source = f"-y -v error -f rawvideo -pix_fmt rgb24 -s {size} -r {fps} -i -"
                command = [*source.split(), *ENCODERS[kind].split(), f"file:{scratch}"]
                ffmpeg = stack.enter_context(
                    subprocess.Popen(
                        [get_ffmpeg_exe(), *command], stdin=subprocess.PIPE, stderr=complaints
                    )
                )
            assert ffmpeg.stdin
            ffmpeg.stdin.write(picture.tobytes())

        with contextlib.suppress(BrokenPipeError), contextlib.ExitStack() as stack:
            yield add
        if ffmpeg is None or ffmpeg.wait():
            complaints.seek(0)
            raise RunError(f"ffmpeg could not write {path}: {complaints.read().strip():.300}")
