"""Videos, and clips in TensorBoard."""

import io
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import PIL.Image
import probes
import pytest
from helpers import events, logged_episodes, open_envs, save_untrained

import playfield
from playfield.actors import evaluation
from playfield.envs.screens import open_screen
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvSource


class Painted(probes.Counter):
    """Has an odd frame size and no frame rate."""

    def __init__(self, length=3, colour=(200, 40, 90), render_mode=None):
        super().__init__(length)
        self.colour, self.render_mode = colour, render_mode

    def render(self):
        assert self.render_mode == "rgb_array"
        if self.time == 60:
            raise KeyError("out of paint")
        return np.full((33, 47, 3), self.colour, np.uint8)


def frames(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]


@pytest.mark.parametrize(
    ("name", "shape"), [("-a b;$c.mp4", (34, 48, 3)), ("http:x.GIF", (33, 47, 3))]
)
def test_an_odd_size_with_no_frame_rate_display_or_system_ffmpeg(name, shape, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("DISPLAY", raising=False)
    save_untrained("a2c", Painted, env={"kwargs": {"colour": [10, 200, 90]}})
    assert playfield.video("run", name, env=Painted, episodes=2, scale=1, fps=25).returns == [6, 6]
    film = frames(Path(name).resolve())
    assert [frame.shape for frame in film] == [shape] * 8  # each episode's final picture too
    assert film[-1][5, 5].tolist() == pytest.approx([10, 200, 90], abs=4)


def test_an_endless_game_is_streamed_and_cut(run, monkeypatch):
    class Endless(probes.Counter):
        def render(self):
            noise = self.np_random.integers(256, size=(64, 64, 3), dtype=np.uint8)
            sizes.append(sum(file.stat().st_size for file in Path().glob(".partial-*")))
            return noise

    sizes = []
    monkeypatch.setattr(evaluation, "EPISODE_CAP", 600)
    save_untrained("a2c", Endless, env={"kwargs": {"length": -1}})
    result = playfield.video("run", "long.gif", env=Endless, scale=1)
    assert (result.lengths, result.cut) == ([600], [True])
    assert sizes[-1] > Path("long.gif").stat().st_size / 2


def test_bad_input_is_refused_and_leaves_no_file(run):
    save_untrained("a2c", "probes/Counter-v0")
    Path("old.mp4").write_text("kept")
    assert "cannot render" in run("video run --out old.mp4", 2)
    assert "must end in .mp4 or .gif" in run("video run --out a.avi", 2)
    assert "cannot write" in run("video run --out old.mp4/a.gif", 2)
    assert "--fps cannot be" in run("video run --out a.gif --fps 0", 2)
    with pytest.raises(playfield.RunError, match="out of paint"):
        playfield.video("run", "old.mp4", env=Painted, env_settings={"kwargs": {"length": 99}})
    assert sorted(path.name for path in Path().iterdir()) == ["old.mp4", "run"]
    assert Path("old.mp4").read_text() == "kept"


def test_ataris_colour_pictures_are_of_the_very_game_that_is_played():
    source, rng = EnvSource.of("Breakout"), np.random.default_rng(0)
    plain, seeds = open_envs("Breakout"), np.int32([5])
    with open_screen(source, EnvSettings(**source.protocol)) as screen:
        screen.envs.reset(seeds), plain.reset(seeds)
        for action in rng.integers(4, size=(300, 1), dtype=np.int32):
            row = screen.envs.step(action)
            assert (row.obs["image_0"] == plain.step(action).obs["image_0"]).all()
            picture = PIL.Image.fromarray(screen.picture(row))
            grey = picture.convert("L").resize((84, 84), PIL.Image.Resampling.BOX)
            paddles = [
                np.asarray(image)[76:77, 5:-5].ravel() > 50
                for image in (grey, row.obs["image_0"][0])
            ]
            assert (paddles[0] != paddles[1]).sum() <= 2
    assert picture.size == (160, 210)
    assert np.ptp(np.asarray(picture), axis=-1).max() > 100


@pytest.mark.parametrize(
    ("agent", "env", "width"), [("dqn", "jax/Catch-v0", 400), ("a2c", "jax/Pendulum-v1", 500)]
)
def test_the_panel_is_beside_a_jax_env(run, agent, env, width):
    save_untrained(agent, env)
    assert "Wrote a.gif" in run("video run --out a.gif --panel --env.max-episode-steps 3")
    first, *_, last = frames("a.gif")
    assert first.shape[1] == width + 280
    assert (first[:, :width] != last[:, :width]).any()
    assert (first[:, width:] != last[:, width:]).any()


def test_clips_reach_tensorboard_and_a_failed_one_ends_nothing(capsys):
    class Blinking(Painted):
        def render(self):
            return super().render() + np.uint8(self.time)

    options = {"steps": 600, "eval_every": 200, "eval_episodes": 1, "quiet": True}
    options["env_settings"] = {"kwargs": {"length": 70}}
    playfield.train("a2c", Blinking, run_dir="good", clip_steps=5, **options)
    clips = events("good").Images("eval/clip")
    assert [PIL.Image.open(io.BytesIO(clip.encoded_image_string)).n_frames for clip in clips] == [
        5
    ] * 3
    assert (
        playfield.train("a2c", Blinking, run_dir="bad", clip_steps=99, **options).ending == "budget"
    )
    assert capsys.readouterr().err.count("out of paint") == 1
    assert logged_episodes("good") == logged_episodes("bad")
