"""The probe, and the plan that follows from it."""

from collections import Counter
from dataclasses import dataclass, replace

import gymnasium as gym
import pytest
from toys import Script

import playout
from playout.core.episodes import Limit
from playout.options.declaring import Option
from playout.options.shared import PlayOptions
from playout.options.verbs import EvaluateOptions
from playout.policies.coded import CodedPolicy
from playout.sources.base import Play
from playout.sources.choosing import plan_from
from playout.sources.gym.engines import SIMULATOR, choose_engine
from playout.sources.opening import open_source
from playout.sources.probe import Probe, probe


@pytest.mark.parametrize(("states", "tells_time"), [([0, 7, 3], True), ([0, 7, 0], False)])
def test_a_probe_counts_episodes_by_state_and_leaves_the_source_as_it_was(states, tells_time):
    with open_source(PlayOptions(Script(states, [0] * 3))) as opened:
        source, how = opened.source, Play(0, Limit("horizon", 9))
        found = probe(source, [CodedPolicy(source.labels, 1)], how, 30, lambda _: False)
    assert (found.steps, found.largest, found.tells_time) == (30, 7, tells_time)
    assert list(found.visits.values()) == [10] * len(set(states))
    assert not len(source.labels)


@pytest.mark.parametrize(
    ("visits", "values", "learned"),
    [
        ([2] * 100, True, True),
        ([2] * 900, True, True),
        ([1] * 90 + [2] * 10, False, True),
        ([1] * 1000, False, False),
    ],
)
def test_a_table_needs_states_that_repeat_or_that_the_budget_can_cover(visits, values, learned):
    found = Probe(visits=Counter(dict(enumerate(visits))))
    with open_source(PlayOptions(Script([0], [0], actions=2))) as opened:
        shapeless = replace(opened, shapeless=True)
        assert plan_from(found, opened, learns=False).by_state == values
        assert plan_from(found, shapeless, learns=False).by_state == (len(visits) <= 400)
        for one in (opened, shapeless):
            assert plan_from(found, one, learns=True).by_state == learned


def test_the_plan_says_why_an_environment_is_stepped():
    env = gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 1)
    found = playout.evaluate(env, "random", episodes=2)
    assert "wrapped in ClipReward" in found.diagnostics["plan"]


def test_a_new_option_keeps_a_known_task_compiled():
    @dataclass(kw_only=True)
    class Later(EvaluateOptions):
        hurry: Option[bool, bool] = Option(False, lambda _, given: given, None, None, "")  # noqa: RUF009

    env = gym.make("CartPole-v1")
    assert choose_engine(env, "", Later(env, hurry=True), False)[0] == SIMULATOR
