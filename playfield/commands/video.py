"""`playfield video` and `playfield.video`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from playfield.actors.evaluation import Evaluation
from playfield.actors.footage import film
from playfield.actors.policy import load
from playfield.commands.evaluate import Request, check_fit
from playfield.envs.screens import open_screen
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvLike
from playfield.settings import Count, given
from playfield.shipping.movie import check_movie, movie
from playfield.training.recorded import recorded_env


class _Request(Request):
    fps: Annotated[float, Field(ge=0.1, le=1_000)] | None
    scale: Annotated[Count, Field(le=100)] | None


def video(
    run: str | Path,
    out: str | Path,
    *,
    episodes: int = 1,
    panel: bool = False,
    fps: float | None = None,
    scale: int | None = None,
    checkpoint: Literal["last", "best"] = "last",
    greedy: bool = True,
    seed: int = 0,
    env: EnvLike | None = None,
    env_settings: EnvSettings | Mapping[str, Any] | None = None,
) -> Evaluation:
    """Films whole episodes into an .mp4 or a .gif, and gives their scores.

    `panel` adds the agent's value and preferences. The rest is as for `evaluate`.
    """
    request, path = (
        _Request(episodes=episodes, seed=seed, fps=fps, scale=scale),
        Path(out).expanduser(),
    )
    check_movie(path)
    policy = load(run, checkpoint)
    source, settings = recorded_env(run, env, given("env_settings", env_settings))
    with open_screen(source, settings) as screen:
        check_fit(policy, source, screen.envs)
        with movie(path, request.fps or screen.fps) as add:
            evaluation = film(
                policy, screen, add, request.episodes, request.seed, greedy, panel, request.scale
            )
    assert evaluation is not None
    return evaluation
