"""The verbs as users type them, and the run folder that they leave."""

import json
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import probes
import pytest
from helpers import PROBES, events, logged_episodes

import playfield
from playfield.agents import AGENTS
from playfield.commands.main import status_of
from playfield.rundir.folder import RunFolder

TRAIN_PY = Path(__file__).parents[1] / "train.py"
SHARED_TAGS = {
    *("episode/return", "episode/length", "speed/steps_per_second"),
    *("loss/total", "loss/value", "train/gradient_norm", "train/learning_rate"),
}
POLICY_TAGS = {"loss/policy", "policy/entropy", "value/explained_variance"}
OWN_TAGS = {
    "reinforce": POLICY_TAGS,
    "a2c": POLICY_TAGS,
    "ppo": POLICY_TAGS | {"policy/kl"},
    "dqn": {"policy/epsilon", "value/q"},
}


def config_of(folder):
    return tomllib.loads(Path(folder, "config.toml").read_text())


@pytest.mark.parametrize("words", ["--help", "train --help", "eval --help"])
def test_help_does_not_import_jax(words):
    command = [sys.executable, "-X", "importtime", "-m", "playfield", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage:" in done.stdout
    assert "playfield.commands.main" in done.stderr
    assert "jax" not in done.stderr.split()


def test_an_agents_help_and_the_listing(run, capsys):
    with pytest.raises(SystemExit, match="0"):
        status_of(["train", "dqn", "--help"])
    assert "--agent.target-period" in capsys.readouterr().out
    assert {*AGENTS, "published,", "Pong", "Zaxxon"} <= set(run("list").split())


def test_processes_that_start_in_one_second_choose_different_folders(monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "now")
    first = RunFolder.choose(None, "ppo")
    monkeypatch.setattr("os.getpid", lambda: 0)
    assert RunFolder.choose(None, "ppo") != first


@pytest.mark.parametrize("agent", OWN_TAGS)
def test_a_run_leaves_its_settings_logs_and_policy(agent, run):
    printed = run(f"train {agent} CartPole-v1 --steps 3e3")
    (folder,) = Path("runs").iterdir()
    for expected in "device", "network", "protocol", "memory", f"playfield eval {folder}":
        assert expected in printed
    assert "\x1b" not in printed

    summary, episodes = json.loads((folder / "summary.json").read_text()), logged_episodes(folder)
    assert 3_000 <= summary["steps"] < 3_000 + 8 * config_of(folder)["agent"]["rollout_length"]
    assert summary["score"] == pytest.approx(sum(score for _, score, _ in episodes[-20:]) / 20)
    assert summary["steps_per_second"] > summary["steps"] / summary["seconds"]
    assert episodes == sorted(episodes, key=lambda episode: episode[0])

    tags = events(folder).Tags()
    assert SHARED_TAGS | OWN_TAGS[agent] <= set(tags["scalars"])
    for tag in SHARED_TAGS:
        steps = [point.step for point in events(folder).Scalars(tag)]
        assert steps == sorted(set(steps))
    assert tags["tensors"] == ["settings"]

    result = json.loads(run(f"eval {folder} --episodes 3 --json"))
    assert result["returns"] == result["lengths"]
    assert result["mean"] == pytest.approx(sum(result["returns"]) / 3)


def test_a_runs_config_reproduces_it_and_so_does_python(run):
    run("train a2c CartPole-v1 --steps 1_000 --seed 3 --agent.gamma 0.9 --run-dir first")
    run("train a2c CartPole-v1 --config first/config.toml --run-dir second")
    playfield.train(playfield.A2C(gamma=0.9), "CartPole-v1", steps=1e3, seed=3, run_dir="third")
    assert config_of("first") == config_of("second") == config_of("third")
    assert logged_episodes("first") == logged_episodes("second") == logged_episodes("third")


def test_options_beat_the_file_which_beats_the_preset(run):
    text = "steps = 1e1\r\nseed = 5\r\n[network]\r\ntorso = 'mlp'\r\n[env]\r\nnum-envs = 1\r\n"
    Path("mine.toml").write_text(text, encoding="utf-8-sig", newline="")
    run("train a2c pong --config mine.toml --seed 6 --run-dir run")
    config = config_of("run")
    assert (config["seed"], config["steps"], config["env"]["num_envs"]) == (6, 10, 1)
    assert (config["preset"], config["agent"]["optimiser"]) == ("published", "rmsprop")


def test_a_runs_config_does_not_carry_its_protocol_or_time_limit_to_another_env(run):
    tiny = "--steps 1 --network.torso mlp --network.width 2 --env.num-envs 1"
    run(f"train a2c PongNoFrameskip-v4 {tiny} --env.noop-max 5 --run-dir pong")
    printed = run("train a2c Breakout --config pong/config.toml")
    assert "sticky actions 0.25, up to 5 no-ops, rewards clipped" in printed
    run(f"train a2c CartPole-v1 {tiny} --run-dir pole")
    assert "cut at 200 steps" in run("train a2c Pendulum-v1 --config pole/config.toml")
    assert "settings for a2c" in run("train ppo Pendulum-v1 --config pole/config.toml", status=2)


def test_stop_at_score_waits_for_twenty_episodes(run):
    options = "--stop-at-score 6 --env.num-envs 1 --agent.rollout-length 4 --run-dir run"
    assert "Reached 6 after 60 steps" in run(f"train a2c {PROBES}:Counter {options}")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("trian ppo Pong", "Did you mean train?"),
        ("train", "name an agent and an env"),
        ("train ppo", "required: ENV"),
        ("train pp0 Pong", "Did you mean ppo?"),
        ("train ppo Brekout", "Did you mean Breakout?"),
        ("train ppo ALE/Pnog-v5", "Did you mean Pong?"),
        ("train ppo Pong-v4", "Use ALE/Pong-v5"),
        ("train ppo Cartpole-v1", "Did you mean CartPole-v1?"),
        ("train ppo missing.py:Env", "unknown file 'missing.py'"),
        ("train ppo missing.module:Env", "no module named"),
        (f"train ppo {PROBES}:Countre", "Did you mean Counter?"),
        (f"train ppo {PROBES}:Counter --env.kwargs '{{\"lenght\": 1}}'", "'lenght'"),
        ("""train ppo CartPole-v1 --env.kwargs '{"g": 1}'""", "does not fit CartPole-v1"),
        ("train CartPole-v1 ppo", "The agent comes first"),
        ("train ppo CartPole-v1 --env.kwargs {oops", "--env.kwargs"),
        ("train ppo Pong --preset fsat", "Did you mean fast?"),
        ("train ppo Pong --agent.gama 0.9", "Did you mean --agent.gamma?"),
        ("train ppo Pong --config typo.toml", "Did you mean agent.learning_rate?"),
        ("train ppo Pong --config broken.toml", "line 2"),
        ("train ppo Pong --config pasted.toml", "It holds a no-break space"),
        ("train ppo Pong --config absent.toml", "cannot read absent.toml"),
        ("train ppo Pong --agent.gamma 1.5", "--agent.gamma cannot be '1.5'"),
        ("train ppo Pong --agent.learning-rate nan", "finite"),
        ("train ppo Pong --env.num-envs 0", "--env.num-envs cannot be '0'"),
        ("train ppo Pong --steps 1.5", "--steps cannot be"),
        ("train ppo CartPole-v1 --agent.minibatch-size 4096", "1024 rows"),
        ("train ppo CartPole-v1 --agent.rollout-length 1e9", "is free"),
        ("train ppo CartPole-v1 --agent.rollout-length 1e12", "less than or equal to"),
        ("train ppo CartPole-v1 --agent.epochs 1e6", "less than or equal to 1000"),
        ("train ppo CartPole-v1 --steps 0", "greater than or equal to 1"),
        ("train ppo CartPole-v1 --network.torso nature", "needs images"),
        ("train ppo CartPole-v1 --env.life-loss", "Atari games only"),
        ("train dqn Pendulum-v1", "Use sac or ppo"),
        ("train dqn CartPole-v1 --replay.capacity 10", "must be at least 64"),
        ("eval nowhere", "unknown run"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(line, expected, run):
    Path("typo.toml").write_text("[agent]\nlearning_rat = 0.1\n")
    Path("pasted.toml").write_text("seed =\N{NO-BREAK SPACE}1\n", encoding="utf-8")
    Path("broken.toml").write_text("seed = 1\nsteps = ten\n")
    message = run(line, status=2)
    assert expected in message
    assert "Traceback" not in message
    assert not Path("runs").exists()


def test_a_folder_in_use_is_left_alone(run):
    Path("run").mkdir()
    Path("run/episodes.csv").write_text("precious")
    assert "already in use" in run("train a2c CartPole-v1 --run-dir run", status=2)
    assert [file.read_text() for file in Path("run").iterdir()] == ["precious"]


@pytest.mark.parametrize("agent", ["a2c", "dqn"])
def test_a_diverged_run_stops_and_saves_no_broken_policy(agent, run):
    line = f"train {agent} CartPole-v1 --agent.learning-rate 1e30 --log-every 1e9 --run-dir run"
    assert "training diverged" in run(line, status=1)
    assert json.loads(Path("run/summary.json").read_text())["steps"] < 5_000
    assert not Path("run/checkpoints").exists()


@pytest.mark.parametrize(
    ("how", "expected"),
    [("nan", "(step 50 of its episode): observation holds NaN"), ("raise", 'probes.py", line')],
)
def test_a_failing_env_is_named_and_the_policy_is_kept(how, expected, run):
    line = f"""train a2c {PROBES}:Breaks --env.kwargs '{{"how": "{how}"}}' --run-dir run"""
    message = run(line, status=1)
    assert expected in message
    assert "gymnasium_envs.py" not in message
    assert playfield.load("run").act([0]) in (0, 1)


def test_an_env_that_fails_at_once_does_not_use_up_the_folder():
    class OldApi(probes.Counter):
        def step(self, action):
            return [0], 0, False, {}

    with pytest.raises(playfield.UsageError, match="old Gym API"):
        playfield.train("ppo", OldApi, run_dir="run", env_settings={"num_envs": 1})
    assert not Path("run").exists()


def test_settings_objects_give_the_same_errors():
    with pytest.raises(playfield.UsageError, match=r"gamma cannot be 1\.5"):
        playfield.PPO(gamma=1.5)
    with pytest.raises(playfield.UsageError, match="Did you mean gamma"):
        playfield.PPO(gama=0.9)
    with pytest.raises(playfield.UsageError, match="network must be a dictionary"):
        playfield.train(playfield.PPO, "CartPole-v1", network="lstm")


def test_reinforce_asks_for_a_time_limit(run):
    line = f"""train reinforce {PROBES}:Counter --env.kwargs '{{"length": -1}}'"""
    assert "--env.max-episode-steps" in run(f"{line} --replay.capacity 4000", status=1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_policy(number):
    words = ["a2c", "CartPole-v1", "--steps", "1e9", "--run-dir", "run"]
    with subprocess.Popen([sys.executable, TRAIN_PY, *words], stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if b"%" in line)
        process.send_signal(number)
        assert b"Interrupted and saved" in process.communicate(timeout=60)[0]
    assert process.returncode == 128 + number
    assert playfield.load("run").act([0, 0, 0, 0]) in (0, 1)
