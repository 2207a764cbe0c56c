"""JAX envs, and training on them in one compiled program."""

import dataclasses
import re
import types
from pathlib import Path

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exact_runs import AGENTS as SHORT
from gymnasium.spaces import Box, Dict, Discrete
from helpers import assert_trees_close, make_trainer, open_envs
from test_examples import EXAMPLES

import playfield
from playfield.envs import jax_envs


@pytest.mark.parametrize("name", ["CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCar-v0"])
def test_each_step_equals_gymnasiums(name):
    ours, theirs = jax_envs.named(f"jax/{name}")(), gym.make(name)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert ours.max_episode_steps == theirs.spec.max_episode_steps
    theirs, step, rng = theirs.unwrapped, jax.jit(ours.step), np.random.default_rng(0)
    starts = np.array([theirs.reset(seed=seed)[0] for seed in range(500)])
    _, own_starts = jax.vmap(ours.reset)(jax.random.split(jax.random.key(0), 500))
    for summary in np.min, np.max:
        assert_trees_close(summary(np.array(own_starts), 0), summary(starts, 0), 0.03)

    theirs.action_space.seed(0)
    low, high = {"Mount": ([-1.2, -0.07], [0.6, 0.07]), "CartP": (-0.25, 0.25)}.get(
        name[:5], (-7, 7)
    )
    endings = set()
    for _ in range(500):  # from all over the state space, so that walls and endings are met
        theirs.reset()
        state = np.float32(rng.uniform(low, high, len(theirs.state)))
        theirs.state, action = state.astype(float), theirs.action_space.sample()
        expected = theirs.step(action)[:3]
        assert_trees_close(step(state, action, None)[1:], expected, 5e-4)
        endings.add(bool(expected[2]))
    assert len(endings) == 2 or name == "Pendulum-v1"


class Walk(playfield.JaxEnv):
    """Nested spaces, a mask, offset actions, chance and both endings."""

    observation_space = Dict(
        place=Discrete(9, start=-4), time=Box(0, 9, (1,)), action_mask=Box(0, 1, (3,), np.int8)
    )
    action_space = Discrete(3, start=-1)
    max_episode_steps = 6

    def __init__(self, fault=None):
        self.fault = fault

    def reset(self, key):
        state = {"place": jax.random.randint(key, (), -1, 2), "time": 0}
        return state, self.see(state)

    def step(self, state, action, key):
        is_legal = self.see(state)["action_mask"][action + 1]
        state = {"place": state["place"] + action, "time": state["time"] + 1}
        reward = jnp.where(is_legal, state["place"] + jax.random.uniform(key), jnp.nan)
        obs, is_late = self.see(state), state["time"] == 3
        match self.fault:
            case "nan":
                obs["time"] = jnp.where(is_late, jnp.nan, 0)
            case "range":
                obs["place"] = 9 * is_late
            case "mask":
                obs["action_mask"] *= ~is_late
            case "shape":
                obs["time"] = jnp.zeros(2)
            case "type":
                state["time"] += 0.5
            case "swapped":
                return state, obs, is_late, reward
            case "branch" if is_late:
                pass
        return state, obs, reward, abs(state["place"]) == 3

    def see(self, state):
        return state | {"action_mask": jnp.arange(3) != state["time"] % 3}


@pytest.mark.parametrize(
    ("agent", "env", "tables"),
    [
        ("ppo", Walk, {"network": {"memory": "gru", "memory_size": 8, "dropout": 0.1}}),
        ("reinforce", Walk, {}),
        ("impala", "jax/CartPole-v1", {}),
        ("rainbow", Walk, {}),
        ("sac", "jax/Pendulum-v1", {}),
    ],
)
def test_fused_equals_host_collection(agent, env, tables, caplog):
    tables = tables | {"agent": SHORT[agent] | {"optimiser": "sgd"}, "env": {"num_envs": 2}}
    host, fused = (make_trainer(agent, env, fused=fused, **tables) for fused in (False, True))
    state, episodes = host.init(), []
    while state.steps < 420:
        state, ended, _ = host.advance(state)
        episodes += ended
    ((other, iterations),) = fused.stride([fused.init()], [420])
    with jax.log_compiles():
        while other.steps < 420:
            ((other, more),) = fused.stride([other], [420])
            iterations += more
    assert "Compiling" not in caplog.text
    assert (other.steps, other.rollouts) == (state.steps, state.rollouts)
    assert episodes
    assert_trees_close([each for it in iterations for each in it.episodes], episodes, 1e-4)
    assert_trees_close(other.learning, state.learning, 1e-3)


def test_schedules_hold_past_what_32_bits_count():
    trainer = make_trainer(
        "dqn", "jax/CartPole-v1", fused=True, steps=2e10, agent={"update_every": 7, "batch_size": 8}
    )
    state, start = trainer.init(), 10**10 + 3
    tally = state.collector.tally._replace(steps=start)
    state = state._replace(collector=state.collector._replace(tally=tally), rollouts=10**9)
    ((state, (iteration,)),) = trainer.stride([state], [2 * 10**10])
    assert iteration.report.updates == (state.steps - 1_000) // 7 - (start - 1_000) // 7
    assert iteration.report.sums["train/learning_rate"] == pytest.approx(
        iteration.report.updates * 2.5e-4
    )


@pytest.mark.parametrize("follows", [True, False])
def test_catch_shows_all_that_is_needed_to_win(follows):
    envs = open_envs("jax/Catch-v0", num_envs=20)
    timestep = envs.reset(np.arange(20, dtype=np.int32))
    for row in range(9):
        cells = timestep.obs["image_0"][:, ::4, ::4, 0]
        towards = np.sign(cells[:, row].argmax(1) - cells[:, 9].argmax(1))
        timestep = envs.step(np.int32(1 + (towards if follows else np.where(towards, -towards, 1))))
    assert (timestep.discount == 0).all()
    assert timestep.reward.mean() == 1 if follows else timestep.reward.mean() < -0.5


def test_the_example_is_learned(run):
    assert "one compiled program" in run(
        f"train ppo {EXAMPLES}/jax_env.py:Seeker --steps 20_000 --run-dir seek"
    )
    assert np.mean(playfield.evaluate("seek").lengths) < 12
    assert playfield.load("seek").act([0.9, -0.9]).tolist() == pytest.approx([-0.1, 0.1], abs=0.02)
    assert "No problem" in run(f"check {EXAMPLES}/jax_env.py:Seeker")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "observation holds NaN"),
        ("range", "not in its space"),
        ("mask", "allows no action"),
        ("shape", r"observation\['time'\] has the shape \(2,\)"),
        ("type", "a state of the type"),
        ("swapped", "terminated is a float"),
        ("branch", "the env's step raised TracerBool"),
    ],
)
def test_a_faulty_env_is_named(fault, message):
    assert not (report := playfield.check(Walk(fault))).ok
    assert re.search(message, report.problems[0])


def test_a_fault_inside_the_compiled_program_stops_the_run():
    with pytest.raises(playfield.RunError, match=r"env \d, by step .* holds NaN"):
        playfield.train("a2c", Walk("nan"), run_dir="run")


@pytest.mark.parametrize(("goal", "discount"), [(9, 1), (3, 0), (2, 0)])
def test_gymnaxs_done_is_split_into_time_limit_and_termination(goal, discount):
    @dataclasses.dataclass
    class Params:
        max_steps_in_episode: int = 3
        replace = dataclasses.replace

    env = types.SimpleNamespace(
        default_params=Params(),
        observation_space=lambda _: types.SimpleNamespace(low=0, high=9, shape=(1,)),
        action_space=lambda _: types.SimpleNamespace(n=2),
        reset_env=lambda key, params: (0.0, 0),
        step_env=lambda key, time, action, params: (
            time + 1.0,
            time + 1,
            1,
            time + 1 >= min(goal, params.max_steps_in_episode),
            {},
        ),
    )
    envs = open_envs(playfield.Gymnax(env))
    envs.reset(np.int32([0]))
    rows = [envs.step(np.int32([0])) for _ in range(min(goal, 3) + 1)]
    assert (rows[-2].last, rows[-2].discount, rows[-2].obs["numbers"]) == (
        True,
        discount,
        min(goal, 3),
    )
    assert (rows[-1].first, rows[-1].reward) == (True, 0)


def test_a_gymnax_id_imports_nothing_from_the_working_directory(run):
    Path("gymnax.py").write_text("open('ran', 'w')")
    assert "gymnax" in run("train ppo gymnax/Nothing", 2)
    assert not Path("ran").exists()


def test_chance_from_numpy_is_refused():
    class Loaded(Walk):
        def step(self, state, action, key):
            state, obs, reward, ended = super().step(state, action, key)
            return state, obs, reward + np.random.default_rng().normal(), ended

    with pytest.raises(playfield.UsageError, match="not pure"):
        playfield.train("a2c", Loaded)
