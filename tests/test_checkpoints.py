"""Stopping, continuing and extending runs, and what can go wrong with their files."""

import json
import os
import shutil
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import probes
import pytest
from helpers import PROBES, assert_trees_close, events, logged_episodes, outcome

import playfield
from playfield.rundir import checkpoints
from playfield.rundir.folder import RunFolder
from playfield.training.trainer import Trainer

STORED = Path(__file__).with_name("stored_runs") / "format_1"
RUN = RunFolder(Path("run"))
# Ten steps an iteration, none of which ends an episode on its last row.
TEN_AT_A_TIME = (
    f"""train a2c {PROBES}:Counter --env.kwargs '{{"length": 4}}' --env.num-envs 1 --steps 200 """
    "--agent.rollout-length 10 --log-every 10 --checkpoint-every 50 --run-dir run"
)


class Killed(BaseException):
    pass


@pytest.fixture
def at_step(monkeypatch):
    """Does something once, before the first iteration from a step."""

    def at_step(step, action):
        advance = Trainer.advance

        def watched(trainer, state):
            if state.steps >= step:
                monkeypatch.setattr(Trainer, "advance", advance)
                action()
            return advance(trainer, state)

        monkeypatch.setattr(Trainer, "advance", watched)

    return at_step


def kill():
    raise Killed


def test_schedules_go_on_from_where_a_signal_stopped_them(at_step, run):
    line = (
        "train dqn CartPole-v1 --steps 10000 --env.num-envs 2 --agent.learning-rate 0.001 "
        "--agent.epsilon-end 0.05 --agent.epsilon-fraction 1 --agent.update-every 16 "
        "--network.width 8 --log-every 1 --run-dir run"
    )
    at_step(4_985, lambda: os.kill(os.getpid(), signal.SIGINT))
    run(line, status=130)
    (stopped,) = checkpoints.steps(RUN)
    assert f"from the checkpoint at step {stopped:,}" in run("resume run")
    for tag, expected in ("policy/epsilon", 0.525), ("train/learning_rate", 0.0005):
        after = next(point for point in events("run").Scalars(tag) if point.step > stopped)
        assert after.value == pytest.approx(expected, rel=0.005)


def test_a_killed_run_has_one_clean_curve_and_a_finished_one_does_nothing(at_step, run):
    line = TEN_AT_A_TIME.replace("--env.num-envs 1", "--env.num-envs 1 --eval-every 1000")
    at_step(140, kill)
    with pytest.raises(Killed):
        run(line)
    assert checkpoints.steps(RUN) == [104, 56]
    assert "resumed   from the checkpoint at step 104" in run(line)
    assert [point.step // 10 for point in events("run").Scalars("loss/total")] == [*range(1, 21)]
    assert [step for step, _, _ in logged_episodes("run")] == [*range(4, 201, 4)]
    assert checkpoints.steps(RUN) == [200, 152]

    def files():
        return {file: file.read_bytes() for file in RUN.path.rglob("[!.]*") if file.is_file()}

    before = files()
    assert "nothing to do" in run(line)
    assert "nothing to do" in run("resume run")
    assert "seed is 0 there, and 1 here" in run(f"{line} --seed 1", status=2)
    shutil.copy(PROBES, "other.py")
    assert "env.id is" in run(line.replace(str(PROBES), "other.py"), status=2)
    assert "has taken 200 steps" in run("resume run --steps 100", status=2)
    assert "other settings" in run("resume run --steps 300 --env.frame-stack 2", status=2)
    assert files() == before

    shutil.move("run", "moved")
    assert "Finished after 304 steps" in run("resume moved --steps 300")
    assert json.loads(Path("moved/summary.json").read_text())["episodes"] == 76


def test_damage_and_a_full_disk_fall_back_on_the_previous_checkpoint(run, monkeypatch):
    run(TEN_AT_A_TIME)
    whole = outcome("run")

    def cut_short(step):
        files = (file for file in checkpoints.path_of(RUN, step).rglob("*") if file.is_file())
        largest = max((file for file in files if file.parent.name == "d"), key=os.path.getsize)
        os.truncate(largest, largest.stat().st_size // 2)

    def full(*arguments):
        raise OSError(28, "No space left on device")

    cut_short(200)
    RUN.summary.unlink()
    (RUN.checkpoints / "step-199.orbax-checkpoint-tmp").mkdir()  # a save that was killed
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save", full)
        assert "No space left" in run("resume run", status=1)
    assert checkpoints.steps(RUN) == [152]
    assert "from the checkpoint at step 152" in run("resume run")
    assert outcome("run") == whole
    assert not list(RUN.checkpoints.glob("*tmp"))

    cut_short(200)
    cut_short(152)
    assert "is damaged" in run("resume run --steps 300", status=2)
    shutil.rmtree(RUN.checkpoints)
    assert "no checkpoint to go on from" in run("resume run --steps 300", status=2)
    assert "unknown run" in run("resume nowhere", status=2)


def test_two_processes_cannot_write_one_run(run):
    shutil.copytree(STORED, "run")
    with RUN.locked():
        assert "another process" in run("resume run --steps 1000", status=2)


def test_nothing_is_written_through_a_link(run):
    shutil.copytree(STORED, "run")
    Path("precious").write_text("mine")
    Path("run/.partial-config.toml").symlink_to(Path("precious").resolve())
    assert "is a link" in run("resume run --steps 1000", status=2)
    assert Path("precious").read_text() == "mine"


def test_an_env_that_does_not_repeat_restarts_its_episodes(capsys):
    class Unseeded(probes.Counter):
        def see(self):
            return np.random.default_rng().random()

    settings = {"env_settings": {"num_envs": 1}, "agent_settings": {"rollout_length": 6}}
    assert playfield.train("a2c", Unseeded, steps=5, run_dir="run", **settings).steps == 5
    playfield.resume("run", steps=20, env=Unseeded)
    assert capsys.readouterr().out.count("restarted") == 1
    with pytest.raises(playfield.UsageError, match="holds a run with the spaces"):
        Unseeded.action_space = gym.spaces.Discrete(3)
        playfield.train("a2c", Unseeded, steps=20, run_dir="run", **settings)
    episodes = logged_episodes("run")
    assert episodes[:2] == [(3, 6, 3), (8, 6, 3)]  # the two steps that were cut are in neither


def test_a_strangers_env_is_not_imported_to_resume(run, monkeypatch):
    run(TEN_AT_A_TIME)
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("stranger").resolve()))
    assert "If you trust it" in run("resume run --steps 210", status=2)
    assert "Finished" in run(f"resume run --steps 210 --env {PROBES}:Counter")


def test_patience_stops_a_run_that_no_longer_improves(run):
    assert "No better in 2" in run(f"{TEN_AT_A_TIME} --eval-every 16 --patience 2")
    assert [point.step for point in events("run").Scalars("eval/return")] == [16, 32, 48]
    assert "Finished after 200 steps" in run("resume run --steps 200")
    RUN.policy("last").unlink()
    run("resume run")
    assert playfield.load("run").act([0]) in (0, 1)


def test_weights_are_taken_from_another_agent_and_env_and_can_be_frozen(run):
    theirs = playfield.load(STORED).params
    network = "--network.width 8 --network.depth 1 --network.memory lstm --network.memory-size 4"
    line = f"train a2c CartPole-v1 --steps 300 --init-from {STORED} {network}"
    printed = " ".join(run(f"{line} --freeze-torso --run-dir run").split())
    assert "policy_torso/Dense_0" in printed
    assert "fresh heads_policy/Dense_0, heads_value/Dense_0" in printed
    ours = playfield.load("run").params
    assert_trees_close(ours["value_torso"], theirs["q_torso"])
    means = (playfield.load(r).network.statistics["numbers"].mean for r in ("run", STORED))
    assert_trees_close(*means)
    with pytest.raises(AssertionError):
        assert_trees_close(ours["value_memory"], theirs["q_memory"])

    other_env = line.replace("CartPole-v1", "MountainCar-v0")
    assert "would keep policy_torso/Dense_0 random" in run(f"{other_env} --freeze-torso", status=2)
    assert "--network.activation relu" in run(f"{line} --network.activation tanh", status=2)


def test_dqns_target_starts_from_the_inherited_weights(run):
    config = f"--config {STORED}/config.toml --steps 1 --init-from {STORED}"
    run(f"train dqn MountainCar-v0 {config} --run-dir run")
    _, state = checkpoints.load(checkpoints.path_of(RUN, checkpoints.steps(RUN)[0]))
    target = state["run"]["learning"]["learner"]["agent"]["extra"]["params"]
    assert_trees_close(target["q_memory"], playfield.load(STORED).params["q_memory"])


def test_a_stored_run_of_format_1_opens_whole(run):
    """Never make this run again: every later version must open it as it is."""
    shutil.copytree(STORED, "run")
    assert playfield.load("run").value([0, 0.1, 0, -0.1]) == pytest.approx(0.92583, rel=1e-4)
    earlier = logged_episodes("run")
    printed = run("resume run --steps 500")
    assert "resumed   from the checkpoint" in printed
    assert "restarted" not in printed
    assert logged_episodes("run")[: len(earlier)] == earlier != logged_episodes("run")
