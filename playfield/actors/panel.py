"""What an agent expects and prefers, drawn beside the game."""

import collections
import functools
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from playfield.actors.policy import Thoughts
from playfield.envs.spaces import Spaces
from playfield.stats import readable
from playfield.timestep import TimeStep

WIDTH, LEAST_HEIGHT, MARGIN, LINE = 280, 400, 14, 20
TRACE_TOP, TRACE_HEIGHT, TRACE_STEPS = 62, 70, 150
BARS_TOP, BARS_LEFT, MOST_BARS = 168, 120, 18
PAPER, INK, FAINT, ACCENT = "#16181d", "#e8eaed", "#4a505c", "#56b4e9"


class Panel:
    def __init__(self, spaces: Spaces, action_names: Sequence[str]) -> None:
        self._spaces, self._names = spaces, action_names
        self._values = collections.deque[float](maxlen=TRACE_STEPS)
        self._score = 0.0

    def beside(
        self, picture: Image.Image, row: TimeStep, thoughts: Thoughts, action: np.ndarray | None
    ) -> Image.Image:
        if row.first[0]:
            self._score = 0.0
            self._values.clear()
        self._score += row.reward[0]
        panel = Image.new("RGB", (WIDTH, max(picture.height, LEAST_HEIGHT)), PAPER)
        draw = ImageDraw.Draw(panel)
        _write(draw, MARGIN, f"Score {self._score:,.6g}")
        if thoughts.value is not None:
            self._values += [] if row.last[0] else [float(thoughts.value[0])]
            self._trace(draw)
        if action is not None and not row.last[0]:
            self._bars(draw, panel.height, thoughts, action)
        both = Image.new("RGB", (picture.width + WIDTH, panel.height), PAPER)
        both.paste(picture, (0, (panel.height - picture.height) // 2))
        both.paste(panel, (picture.width, 0))
        return both

    def _trace(self, draw: ImageDraw.ImageDraw) -> None:
        now, least, most = map(readable, (self._values[-1], min(self._values), max(self._values)))
        _write(draw, MARGIN + LINE, f"Value {now}  ({least} to {most})")
        draw.rectangle((MARGIN, TRACE_TOP, WIDTH - MARGIN, TRACE_TOP + TRACE_HEIGHT), outline=FAINT)
        across = MARGIN + 1 + np.arange(len(self._values)) * (WIDTH - 2 * MARGIN) / TRACE_STEPS
        down = TRACE_TOP + TRACE_HEIGHT * (0.95 - 0.9 * _spread(np.array(self._values)))
        draw.line(np.column_stack([across, down]).ravel().tolist(), ACCENT, 2)

    def _bars(
        self, draw: ImageDraw.ImageDraw, height: int, thoughts: Thoughts, action: np.ndarray
    ) -> None:
        if thoughts.preferences is None:
            title, taken, places = "Action", None, range(min(action.size, MOST_BARS))
            lengths = (action.ravel() + 1) / 2
            counts = self._spaces.spec.choices
            lengths[: len(counts)] = (action.ravel()[: len(counts)] + 1) / counts
            names = [f"[{place}]" for place in places]
        else:
            liking, taken = thoughts.preferences[0], action.item()
            is_policy = liking.min() >= 0 and np.isclose(liking.sum(), 1)
            title = (
                "Probability of each action" if is_policy else f"Q of each action ({_span(liking)})"
            )
            lengths = liking if is_policy else 0.05 + 0.95 * _spread(liking)
            places = np.sort(np.argsort(-liking)[:MOST_BARS])  # type: ignore[assignment]
            own = self._spaces.actions.decode(np.array(places))
            names = [self._names[place] for place in places] if self._names else list(map(str, own))
        _write(draw, BARS_TOP - LINE - 4, title)
        pitch = min((height - BARS_TOP - MARGIN) // len(places), LINE)
        for line, (place, name) in enumerate(zip(places, names, strict=True)):
            top, length = BARS_TOP + line * pitch, float(np.clip(lengths[place], 0, 1))
            _write(draw, top, name, size=min(pitch - 2, 12))
            right = BARS_LEFT + length * (WIDTH - MARGIN - BARS_LEFT)
            draw.rectangle(
                (BARS_LEFT, top + 2, right, top + pitch - 3),
                ACCENT if taken in (place, None) else FAINT,
            )


def _spread(values: np.ndarray) -> np.ndarray:
    """From 0 for the least to 1 for the greatest. An illegal action stays at minus infinity."""
    finite = values[np.isfinite(values)]
    return (values - finite.min()) / (np.ptp(finite) or 1)


def _span(values: np.ndarray) -> str:
    return f"{readable(values[np.isfinite(values)].min())} to {readable(values.max())}"


def _write(draw: ImageDraw.ImageDraw, top: int, text: str, size: int = 14) -> None:
    draw.bitmap((MARGIN, top), _lettering(text, size), INK)


@functools.lru_cache(256)
def _lettering(text: str, size: int) -> Image.Image:
    """Most labels are the same in every frame, and lettering is the slowest part of one."""
    mask = Image.new("L", (WIDTH, LINE))
    ImageDraw.Draw(mask).text((0, 0), text, 255, _font(size))
    return mask


_font = functools.cache(ImageFont.load_default)
