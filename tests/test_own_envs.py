"""Envs as people write them, and the ways to hand one over."""

import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import probes
import pytest
from gymnasium.spaces import Dict, Discrete, Text
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import PROBES, assert_trees_close, events, logged_episodes, make_trainer, open_envs
from test_learning import trained

import playfield


def played(envs, steps):
    rng, rows = np.random.default_rng(0), [envs.reset(np.arange(envs.num_envs) + 5)]
    for _ in range(steps):
        rows.append(envs.step(envs.spaces.actions.random(rng, rows[-1])))
    return rows


@pytest.mark.parametrize(
    ("observation", "reward", "total"),
    [(np.float64([3]), [0.5], 5), ([3], np.array([0.5]), 5), (3, 1, 10), (3.0, True, 10)],
)
def test_loose_types_are_converted(observation, reward, total):
    class Loose(probes.Counter):
        def step(self, action):
            return observation, reward, np.False_, 0, {}

    rows = played(open_envs(Loose), 10)[1:]
    assert sum(row.reward.item() for row in rows) == total
    assert (rows[0].obs["numbers"].item(), rows[0].obs["numbers"].dtype) == (3, np.float32)


@pytest.mark.parametrize("agent", ["a2c", "dqn"])
def test_actions_that_start_at_minus_one(agent):
    class Offset(probes.Probe):
        action_space = Discrete(3, start=-1)

        def pay(self, action):
            return action == -1

    assert trained(agent, Offset, 1_500).act([0]) == -1
    assert playfield.evaluate("run", env=Offset).mean == 1


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (0, [np.nan], "observation holds NaN"),
        (0, [1e300], "observation holds NaN or infinity"),
        (0, None, "observation holds None"),
        (0, [1, 2], r"observation has the shape \(2,\)"),
        (1, np.inf, "the reward is inf"),
        (1, None, "the reward is None"),
        (1, [1, 2], r"the reward is \[1, 2\]"),
        (2, None, "terminated is None"),
        (2, -0.5, "terminated is -0.5, not True or False"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_bad_value_names_the_env_step_and_field(field, value, message):
    class Breaks(probes.Counter):
        steps = 0

        def step(self, action):
            result, self.steps = list(super().step(action)), self.steps + 1
            if self.steps == 500 and self.length == 4:
                result[field] = value
            return tuple(result)

    lengths = iter([3, 4])
    envs = open_envs(lambda: Breaks(next(lengths)), num_envs=2, workers=0)
    with pytest.raises(playfield.RunError, match=f"env 1, step 500 .*: {message}"):
        played(envs, 700)


def test_an_endless_episode_is_mentioned(run):
    line = f"""train a2c {PROBES}:Counter --env.kwargs '{{"length": -1}}' --steps 200"""
    assert "No episode has ended" in run(line)


@pytest.mark.parametrize(
    ("reset", "edit"),
    [
        (lambda self: [0], "def reset.self, ., seed=None"),
        (lambda self, seed: [0], "observation, {}"),
    ],
)
def test_the_old_reset_is_refused_with_the_edit(reset, edit):
    with pytest.raises(playfield.UsageError, match=edit):
        make_trainer("ppo", type("Old", (probes.Counter,), {"reset": reset}))


def test_one_shared_object_is_refused_but_a_lone_simulator_is_made_once():
    made = []

    def simulator():
        made.append(probes.Counter())
        return made[0]

    assert playfield.train("a2c", simulator, steps=30, env_settings={"num_envs": 1}).score == 6
    assert len(made) == 1
    with pytest.raises(playfield.UsageError, match="same env twice"):
        playfield.train("a2c", simulator)


def test_arguments_and_wrappers_hold_in_training_and_evaluation(run):
    Path("mine.py").write_text(
        "import gymnasium as gym\n"
        "def times(env, factor): return gym.wrappers.TransformReward(env, lambda r: factor * r)\n"
    )
    wrappers = json.dumps([{"ClipReward": {"max_reward": 2}}, {"mine.py:times": {"factor": 10}}])
    options = f"""--env.kwargs '{{"length": 4}}' --env.wrappers '{wrappers}' --steps 100"""
    assert "ClipReward, times" in run(f"train a2c {PROBES}:Counter {options} --run-dir run")
    assert {score for _, score, _ in logged_episodes("run")} == {70}
    assert json.loads(run("eval run --json"))["mean"] == 70
    assert json.loads(run("""eval run --json --env.kwargs '{"length": 1}' """))["mean"] == 10

    config = Path("run/config.toml")  # as a stranger might have written it
    config.write_text(config.read_text().replace("mine.py", "theirs.py"))
    assert "name them again" in run(f"eval run --env {PROBES}:Counter", status=2)


def test_wrappers_from_python_are_the_very_ones_passed():
    def adding(amount):
        class Adds(gym.RewardWrapper):
            def reward(self, reward):
                return reward + amount

        return Adds

    ten, _ = adding(10), adding(1000)
    wrappers = [ten, {adding(100): {}}, lambda env: gym.wrappers.TimeLimit(env, 1)]
    row = played(open_envs(probes.Counter, wrappers=wrappers), 1)[1]
    assert (row.reward.item(), row.last.item()) == (111, True)


def test_what_would_go_wrong_in_silence_is_refused():
    with pytest.raises(playfield.UsageError, match="remove the wrapper NormalizeObservation"):
        open_envs(lambda: gym.wrappers.NormalizeObservation(probes.Counter()))
    env = probes.Counter()
    with pytest.raises(playfield.UsageError, match="same env twice"):
        open_envs(SyncVectorEnv([lambda: env] * 2))
    with pytest.raises(playfield.UsageError, match="'length' is not plain JSON"):
        open_envs(probes.Counter, kwargs={"length": (3, 4)})


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("make", [probes.Stamped, probes.Masked, lambda: probes.Masked("method")])
def test_a_vector_env_gives_the_same_rows_as_its_envs(mode, make):
    vector = SyncVectorEnv([make] * 3, autoreset_mode=mode)
    assert_trees_close(played(open_envs(vector), 30), played(open_envs(make, num_envs=3), 30))


@pytest.mark.parametrize("make", [gym.make, lambda name: gym.make_vec(name, 3)])
def test_an_env_that_is_already_built_trains_and_is_evaluated(make):
    env = make("CartPole-v1")
    assert playfield.train("a2c", env, steps=200, run_dir="run", quiet=True).episodes > 3
    result = playfield.evaluate("run", episodes=2, env=env)
    assert result.returns == result.lengths
    with pytest.raises(playfield.UsageError, match="already built"):
        playfield.train("a2c", env, env_settings={"num_envs": 8})


def test_the_opening_lines_and_the_numbers_in_a_final_info(capsys):
    class Informs(probes.Echo):
        def step(self, action):
            info = {"is_success": len(self.actions) == 2, "cost": {"fuel": np.float32([2.5])}}
            return *super().step(action)[:4], info | {"name": "3", "path": np.ones(4)}

    space = Dict(view=gym.spaces.Box(0, 1, (3, 7, 7)), speed=Discrete(4), mission=Text(5))
    settings = {"agent_settings": {"rollout_length": 8}, "env_settings": {"num_envs": 2}}
    playfield.train("a2c", lambda: Informs(space), steps=12, run_dir="run", **settings)
    printed = capsys.readouterr().out
    for expected in "['mission'] (Text), which no network", "channels first", "CNN", "MLP":
        assert expected in printed
    log = events("run")
    tags = [tag for tag in log.Tags()["scalars"] if tag.startswith("info/")]
    values = {tag: log.Scalars(tag)[0].value for tag in tags}
    assert values == {"info/is_success": 0.5, "info/cost/fuel": 2.5}


@pytest.mark.parametrize(
    ("agent", "unit"), [("ppo", 5_000), ("a2c", 0.001), ("dqn", 0.001), ("reinforce", 5_000)]
)
def test_defaults_learn_at_any_scale_and_the_statistics_are_frozen_afterwards(agent, unit):
    class Scaled(probes.Choice):
        def see(self):
            return 1_000 + 10 * self.sign

        def pay(self, action):
            return unit * super().pay(action)

    playfield.train(agent, Scaled, steps=20_000 if agent != "dqn" else 4_000, run_dir="run")
    policy = playfield.load("run")
    value = policy.value([1_010])
    assert value == pytest.approx(unit, rel=0.15)
    assert [policy.act([990]), policy.act([1_010])] == [0, 1]
    policy.act([-1e6])
    assert policy.value([1_010]) == value


def test_a_file_that_is_edited_is_imported_again():
    for length in 2, 30:
        Path("edited.py").write_text(f"import probes\ndef make(): return probes.Counter({length})")
        os.utime("edited.py", (length, length))
        assert open_envs("edited.py:make").envs[0].length == length
