"""Action masks, wherever the env keeps them."""

import numpy as np
import probes
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from helpers import open_envs
from test_learning import BRISK, trained

import playfield
from playfield.envs.actions import Actions


@pytest.mark.parametrize(
    ("agent", "source", "memory"),
    [
        ("dqn", "info", "none"),
        ("r2d2", "observation", "lstm"),
        ("ppo", "method", "lstm"),
    ],
)
def test_no_illegal_action_is_taken_or_bootstrapped_from(agent, source, memory):
    def env():  # it asserts that each action is legal
        return probes.Masked(source)

    settings = {"n_step": 1} if "target_period" in BRISK[agent] else {}
    policy = trained(agent, env, 5_000, {"memory": memory}, gamma=0.5, **settings)
    assert playfield.evaluate("run", env=env).mean == 2

    probe = env()
    observation, _ = probe.reset()
    assert policy.value(observation, mask=probe.mask()) == pytest.approx(1, abs=0.05)
    assert policy.act(observation, mask=[1, 0, 0]) == 0
    if source == "observation":
        assert policy.act(observation) != 0
    else:
        with pytest.raises(playfield.UsageError, match="trained with action masks"):
            policy.act(observation)


def test_masks_of_compound_actions_hold_in_training():
    class Compound(probes.Echo):
        def action_masks(self):
            return [1, 0, 0, 1, 1]

        def step(self, action):
            assert action[0] == 0 and action[1] != 0
            return super().step(action)

    policy = trained("a2c", lambda: Compound(action_space=MultiDiscrete([2, 3])), 500)
    assert policy.act(0, mask=([0, 1], [1, 0, 0])).tolist() == [1, 0]


def test_a_mask_may_be_nested_as_the_actions_are():
    actions = Actions(Dict(a=Discrete(2), b=Box(0, 1), c=MultiDiscrete([1, 2])))
    mask = {"c": (np.int8([1]), np.int8([1, 0])), "a": [False, True]}
    assert actions.legal(mask).tolist() == [False, True, True, True, False]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([0, 0, 0], "allows no action"),
        ([0, 2], "for each of the 3 values"),
        ([0, 1, 2], "must have a 1"),
        (None, "only at times"),
    ],
)
def test_a_bad_mask_is_named(mask, message):
    class Bad(probes.Masked):
        def _info(self):
            return {"action_mask": mask} if self.time else super()._info()

    envs = open_envs(Bad)
    envs.reset([0])
    with pytest.raises(playfield.RunError, match=f"env 0, step 1 .*{message}"):
        envs.step(np.int32([1]))
    assert open_envs(Bad, action_masks=False).reset([0]).legal is None


@pytest.mark.parametrize("mask", [[0, 1], property(lambda self: [0, 1]), lambda self: [0, 1]])
@pytest.mark.parametrize("name", ["action_mask", "action_masks"])
def test_a_mask_is_found_under_either_name_and_through_wrappers(name, mask):
    envs = open_envs(type("Env", (probes.Counter,), {name: mask}), wrappers="OrderEnforcing")
    assert envs.reset([0]).legal.tolist() == [[False, True]]
