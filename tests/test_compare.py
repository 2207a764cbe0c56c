"""Statistics against independent workings, and comparisons of runs that are written here."""

import csv
import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import probes  # noqa: F401 (registers its envs)
import pytest
import scipy.stats

import playfield
from playfield import stats
from playfield.agents import agent_class
from playfield.envs import atari
from playfield.envs.sources import EnvSource
from playfield.rundir.folder import RunFolder
from playfield.training.settings import as_layer, resolve
from playfield.training.suites import suites


def fake(path, score, env="CartPole-v1", name="ppo", finished=True, episodes=40, **tables):
    """A run whose last 20 episodes all have this score."""
    folder = RunFolder(Path(path))
    folder.write_config(resolve(agent_class(name), EnvSource.of(env), as_layer(tables)).as_toml())
    rows = [f"{10 * n},{score * (n > episodes - 20)},10,{n / 2}\n" for n in range(1, episodes + 1)]
    folder.episodes.write_text("step,return,length,seconds\n" + "".join(rows))
    if finished:
        folder.write_summary({"ending": "budget"})
    return folder


def test_students_interval():
    assert stats.mean([1, 2, 3]) == pytest.approx((2, 2 - 2.4841, 2 + 2.4841), abs=1e-4)  # t 4.303
    assert stats.mean([1, 3]) == (2, None, None)


def test_the_interquartile_mean_and_its_stratified_interval():
    scores = np.random.default_rng(1).lognormal(size=(4, 6)) + np.arange(4)[:, None]
    value, low, high = stats.interquartile_mean(list(scores))
    assert value == pytest.approx(scipy.stats.trim_mean(scores, 0.25, axis=None))
    theirs = scipy.stats.bootstrap(
        list(scores),
        lambda *games, axis: scipy.stats.trim_mean(np.concatenate(games, -1), 0.25, axis),
        method="percentile",
        rng=0,
    )
    assert (low, high) == pytest.approx(theirs.confidence_interval, rel=0.02)
    # Only seeds are resampled, and a game with more of them weighs no more.
    assert stats.interquartile_mean([np.zeros(3), np.ones(30)]) == pytest.approx((0.5,) * 3)
    assert stats.interquartile_mean([np.array([0, 1]), np.array([3, 99])]) == (2, None, None)


def test_the_probability_of_improvement():
    ours, theirs = np.array([[1, 2, 3], [5, 5, 5]]), np.array([[2, 2, 0], [1, 2, 3]])
    value, low, high = stats.probability_of_improvement(ours, theirs)
    assert value == pytest.approx((6 / 9 + 1) / 2)  # 5 wins and 2 ties, and then all wins
    every_resample = [
        (scipy.stats.mannwhitneyu(left, right, method="asymptotic").statistic / 9 + 1) / 2
        for left in itertools.product(ours[0], repeat=3)
        for right in itertools.product(theirs[0], repeat=3)
    ]
    assert (low, high) == pytest.approx(np.quantile(every_resample, [0.025, 0.975]), abs=0.06)


def test_sticky_and_classic_runs_are_never_pooled(run):
    for seed, (game, human) in itertools.product(range(3), [("Pong", 14.6), ("Breakout", 30.5)]):
        random = atari.baselines()[game][0]
        fake(f"all/{game}-a{seed}", human, game, seed=seed)
        fake(f"all/{game}-b{seed}", random, f"{game}NoFrameskip-v4", seed=seed)
        fake(f"all/{game}-c{seed}", (human + random) / 2, game, "dqn", seed=seed)
    result = json.loads(run("compare all --json --out out"))
    classic, sticky = "not sticky, up to 30 no-ops, FIRE at the start", "sticky actions 0.25"
    rows = [
        (r["protocol"], r["settings"], r["against"], round(r["value"], 6))
        for r in result["aggregates"]
    ]
    assert rows == [
        (classic, "ppo", None, 0),
        (sticky, "dqn", None, 0.5),
        (sticky, "ppo", None, 1),
        (sticky, "dqn", "ppo", 0),
    ]
    assert [row["seeds"] for row in result["groups"]] == [3] * 6
    assert json.loads(Path("out/table.json").read_text()) == result
    for text in (
        run("compare all"),
        Path("out/aggregates.svg").read_text(),
        Path("out/table.csv").read_text(),
    ):
        assert sticky in text
        assert classic in text
    assert len(list(Path("out").iterdir())) == 9

    fake("unstuck", 1, "Pong", **{"seed": 9}).config.write_text(
        Path("all/Pong-a0/config.toml")
        .read_text()
        .replace("sticky_actions = 0.25", "sticky_actions = 0.0")
    )
    assert len(playfield.compare(["all", "unstuck"]).groups) == 7


def test_groups_unfinished_runs_repeats_and_too_few_seeds(run):
    for seed, score in enumerate([10, 20, 30]):
        fake(f"runs/a/seed_{seed}", score, seed=seed, checkpoint_every=seed + 1)
    with fake("runs/a/seed_3", 0, seed=3, finished=False).episodes.open("a") as log:
        log.write("410,99")
    fake("runs/copy", 10, seed=0, episodes=30)
    fake("runs/b", 7, agent={"gamma": 0.9}, finished=False)
    fake("runs/young", 0, seed=4, episodes=0, finished=False)
    other, usual = playfield.compare(["runs", "runs/b"]).groups
    assert (other.label, other.score) == ("ppo gamma=0.9", (7, None, None))
    assert (usual.label, len(usual.runs), usual.scores.tolist()) == (
        "ppo gamma=0.99",
        4,
        [10, 20, 30],
    )
    text = run("compare runs")
    for words in (
        "3, 1 unfinished",
        "20.0 (-4.84 to 44.8)",
        "Too few seeds",
        "copy is left out",
        "young is left out",
    ):
        assert words in text

    fake("runs/c", 1, preset="published")
    assert [group.label for group in playfield.compare(["runs/a", "runs/c"]).groups] == [
        "ppo preset=fast",
        "ppo preset=published",
    ]


def test_names_stay_text(run):
    name = "=cmd|$x^{$[bold]<b>"
    config = fake("@run", 1).config
    config.write_text(
        config.read_text().replace('"ppo"', f'"_{name}"').replace("CartPole-v1", name)
    )
    assert name in run("compare @run --out out")
    (row,) = csv.DictReader(Path("out/table.csv").read_text().splitlines())
    assert (row["env"], row["runs"]) == (f"'{name}", '["@run"]')
    assert Path("out/curves-steps.svg").read_text().count("=cmd|$x^{$[bold]&lt;b&gt;") == 2


def test_a_resaved_log_is_read_and_a_damaged_one_is_named(run):
    log = fake("run", 5).episodes
    clean = log.read_text()
    quoted = ['"' + line.replace(",", '","') + '"' for line in clean.splitlines()]
    log.write_bytes("\r\n".join(quoted).encode("utf-8-sig"))
    assert playfield.compare("run").groups[0].score.value == 5
    for text, cause in [
        (clean.replace("30,0,10", "30,nan,10"), "line 4"),
        (clean.replace("30,0,10,1.5", "30,0"), "line 4"),
        (clean.replace(",", ";"), "it starts with"),
        (clean + "5,1,1,1\n", "not in order"),
    ]:
        log.write_text(text)
        assert cause in run("compare run --out out", 2)
    log.write_text(clean)
    for summary, cause in (
        ("{", "summary.json is damaged"),
        ('{"ending": "budget", "episodes": 41}', "40 of"),
    ):
        Path("run/summary.json").write_text(summary)
        assert cause in run("compare run --out out", 2)
    assert not list(Path().glob("out/*"))
    assert "cannot write" in run("compare run --out run/config.toml", 2)
    assert "unknown run" in run("compare nowhere", 2)


def test_comparing_does_not_wait_for_jax():
    fake("run", 5)
    code = "import playfield, sys; playfield.compare('run'); assert 'jax' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_suites_hold_real_games():
    sizes = {name: len(set(suite.envs)) for name, suite in suites().items()}
    assert sizes == {"dqn2013": 7, "atari5": 5, "atari57": 57, "atari100k": 26}
    for env in itertools.chain.from_iterable(suite.envs for suite in suites().values()):
        assert atari.full_id(env) == env
        assert atari.human_normalised(env, 0) is not None


def test_a_suite_resumes_where_it_stopped_and_ends_in_a_comparison(run):
    def stop(point):
        if Path("set/probes-Counter-v0").exists():
            raise KeyboardInterrupt

    assert "Did you mean atari57" in run("suite ppo atari570", 2)
    assert "Discrete" in run("suite pqn CartPole-v1,Pendulum-v1", 2)
    assert not Path("runs").exists()
    envs = ["CartPole-v1", "probes/Counter-v0"]
    with pytest.raises(KeyboardInterrupt):
        playfield.suite("a2c", envs, steps=1_500, seeds=1, run_dir="set", callback=stop)
    done = Path("set/CartPole-v1/seed_0/summary.json").read_text()
    text = run(f"suite a2c {','.join(envs)} --steps 1500 --seeds 1 --run-dir set")
    assert Path("set/CartPole-v1/seed_0/summary.json").read_text() == done
    assert "Too few seeds" in text
    table = json.loads(Path("set/comparison/table.json").read_text())
    assert [(row["env"], row["unfinished"]) for row in table["groups"]] == [
        (env, 0) for env in envs
    ]


def test_namesakes_are_kept_apart_and_failures_are_named(run):
    fake("runs/easy", 100, "easy/env.py:Maze")
    fake("runs/hard", 0, "hard/env.py:Maze", seed=1)
    fake("runs/nan", 0, "hard/env.py:Maze", seed=2).write_summary({"ending": "failed"})
    comparison = playfield.compare("runs")
    assert [group.scores.tolist() for group in comparison.groups] == [[100], [0]]
    assert any("Failed" in note and "nan" in note for note in comparison.notes)
    assert playfield.compare("runs/easy").groups[0].task.env == "env.py:Maze"


def test_a_run_from_before_a_setting_existed_joins_the_later_ones():
    fake("runs/new", 3, seed=1)
    config = fake("runs/old", 1).config
    older = config.read_text().replace('entropy_schedule = "constant"\n', "")
    assert older != config.read_text()
    config.write_text(older)
    assert [len(group.runs) for group in playfield.compare("runs").groups] == [2]
