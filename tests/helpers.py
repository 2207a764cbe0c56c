"""Ways into Playfield that several test files use."""

import csv
from pathlib import Path

import jax
import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from playfield.actors.collector import Rollout
from playfield.actors.policy import Policy
from playfield.agents import agent_class
from playfield.envs.settings import EnvSettings
from playfield.envs.sources import EnvSource
from playfield.networks.network import Network
from playfield.rundir import checkpoints
from playfield.rundir.folder import RunFolder
from playfield.timestep import Clock, TimeStep, Trajectory
from playfield.training.fused import FusedTrainer
from playfield.training.settings import as_layer, resolve
from playfield.training.trainer import Trainer

PROBES = Path(__file__).with_name("probes.py")


def make_trainer(name, env_like, platform=None, fused=False, **tables):
    """`tables` are laid out as in a settings file."""
    source = EnvSource.of(env_like)
    config = resolve(agent_class(name), source, as_layer(tables))
    kind = FusedTrainer if fused else Trainer
    return kind(config, source.open(config.env), platform)


def save_untrained(name, env_like, run="run", **tables):
    """A run with random weights. It compiles little, and its actions vary with all that it sees."""
    source, rng = EnvSource.of(env_like), np.random.default_rng(0)
    config = resolve(agent_class(name), source, as_layer(tables))
    envs = source.open(config.env)
    opening, spec = envs.reset(np.arange(envs.num_envs, dtype=np.int32)), envs.spaces.spec
    network = Network.build(config.network, config.agent.heads(spec), spec, on_cpu=True)
    params = jax.tree.map(
        lambda like: np.float32(
            rng.normal(0, (like.ndim - 0.9) / np.prod(like.shape[:-1]) ** 0.5, like.shape)
        ),
        jax.eval_shape(network.init, np.zeros(2, np.uint32)),
    )
    network = jax.jit(Network.having_seen)(network, opening.obs)
    folder = RunFolder(Path(run))
    folder.write_config(config.as_toml())
    policy = Policy(config.agent, network, params, envs.spaces, opening.legal is not None)
    policy.save(folder.policy("last"))


def open_envs(env_like, **settings):
    source = EnvSource.of(env_like)
    return source.open(EnvSettings(**{"num_envs": 1} | source.protocol | settings))


def collect(trainer, count):
    """The run's first state, and `count` trajectories and their episodes, with no learning."""
    state = trainer.init()
    behaviour = state.learning.behaviour(trainer.clock(0))
    join = jax.jit(trainer.collector.trajectory)
    collector, trajectories, episodes = state.collector, [], []
    for _ in range(count):
        collector, rollout, ended = trainer.collector.collect(behaviour, collector)
        trajectories.append(jax.tree.map(np.array, join(behaviour, rollout)))
        episodes += ended
    return state._replace(collector=collector), trajectories, episodes


def shapes_of_learning(trainer):
    """The arguments of `trainer.learn` as shapes, so that no replay is allocated."""
    trainer._start = trainer._start_learning  # its compiler's options cannot be nested
    state = jax.eval_shape(lambda: trainer.init()._replace(rollouts=None))
    rows = (trainer.config.agent.rollout_length + 1, trainer.config.env.num_envs)
    obs, *outcome, _ = state.collector.timestep
    outcomes = TimeStep(obs, *(jax.ShapeDtypeStruct(rows, field.dtype) for field in outcome))
    return state.learning, Rollout(state.collector.actor, outcomes), trainer.clock(0), np.int32(1)


def joined(trajectories):
    """The rows of consecutive trajectories, each once."""
    return jax.tree.map(lambda *parts: np.concatenate([p[:-1] for p in parts]), *trajectories)


class Table:
    """A network whose parameters are its outputs, listed by observation."""

    def __init__(self, has_memory=False):
        self.has_memory = has_memory

    def __call__(self, params, memory, obs, first, legal, noise):
        return memory, jax.tree.map(lambda table: jax.numpy.asarray(table)[obs], params)

    def sampling(self, key):
        return self


def trajectory(rewards, cut, **extras):
    """One episode whose observations count its rows, and whose actions are all 0."""
    rows = rows_of((rewards, cut))
    obs = np.arange(len(rows.reward))[:, None]
    rows = jax.device_put(rows._replace(obs=obs))
    return Trajectory(rows, jax.device_put(0 * obs), extras, memory={})


def at(steps):
    return Clock(np.float32(steps), np.float32(10_000))


def rows_of(*episodes):
    """One env's [T, 1] rows, from each episode's rewards and whether a time limit cut it."""
    rows = []
    for rewards, cut in episodes:
        rows.append((0, 1, True, False))
        rows += [(reward, 1, False, False) for reward in rewards[:-1]]
        rows.append((rewards[-1], cut, False, True))
    dtypes = np.float32, np.float32, bool, bool
    columns = zip(zip(*rows, strict=True), dtypes, strict=True)
    return TimeStep(None, *(np.array(column, dtype)[:, None] for column, dtype in columns))


def logged_episodes(run):
    with Path(run, "episodes.csv").open() as file:
        return [
            (int(row["step"]), float(row["return"]), int(row["length"]))
            for row in csv.DictReader(file)
        ]


def events(run):
    return EventAccumulator(str(run), size_guidance={"scalars": 0}).Reload()


def assert_trees_close(actual, expected, tolerance=0.0):
    def compare(left, right):
        np.testing.assert_allclose(left, right, rtol=tolerance, atol=tolerance)

    jax.tree.map(compare, actual, expected)


def outcome(run):
    """All that two equal runs share: the last checkpoint's arrays, the episodes and the curves."""
    folder = RunFolder(Path(run))
    _, state = checkpoints.load(checkpoints.path_of(folder, checkpoints.steps(folder)[0]))
    log = events(run)
    curves = {
        tag: [(point.step, point.value) for point in log.Scalars(tag)]
        for tag in log.Tags()["scalars"]
        if not tag.startswith("speed/")
    }
    arrays = jax.tree.map(lambda array: array.tobytes(), state["run"])
    return arrays, logged_episodes(run), curves
