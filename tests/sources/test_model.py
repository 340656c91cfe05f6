import functools
import random

import numpy as np
import pytest
from toys import z_bound

import playout
from playout import InputError, Model
from playout.sources import model as model_source

OFFERS = 5
UNSEEDED, SEEDED = np.random.default_rng(), random.Random(1)


def haggle(policy, rng):
    """Take or leave each of five offers, which are uniform from -1 to 1."""
    offers = rng.uniform(-1, 1, OFFERS)
    taken = [offer for offer in offers if policy(offer)]
    return sum(taken), {"taken": len(taken)}


def careless(policy, rng):
    policy(0)
    draws = random.random(), np.random.rand(), UNSEEDED.random(), SEEDED.random()  # noqa: NPY002
    return sum(draws) + np.random.default_rng().random() + random.Random().random()


def positive(offer):
    return offer > 0


class Network:
    def predict(self, observations, deterministic=False):
        assert deterministic
        return (observations > 0).astype(int), None


class Counter:
    """A recurrent policy, whose action is the number of decisions so far."""

    def predict(self, observations, state=None, episode_start=None, deterministic=False):
        state = np.zeros(1) if state is None else state + 1
        return state, state


def assert_near(found, exact):
    assert abs(found.mean - exact) < z_bound() * found.stderr


@pytest.mark.parametrize(
    ("policy", "exact"),
    [
        (positive, OFFERS / 4),
        (lambda offer, rng: offer > 0 and rng.random() < 0.5, OFFERS / 8),
        (playout.batched(lambda offers: offers > 0), OFFERS / 4),
        (Network(), OFFERS / 4),
        ("always:1", 0),
    ],
)
def test_any_policy_gets_its_value(policy, exact):
    found = playout.evaluate(Model(haggle), policy, episodes=400, seed=0, workers=1)
    assert_near(found.value, exact)
    assert (found.verdict, found.engine, found.steps) == ("ok", "interpreted", 400 * OFFERS)
    assert not found.states


def test_a_recurrent_policy_begins_each_episode_afresh():
    model = Model(lambda policy, rng: sum(policy(0.0) for _ in range(4)))
    assert playout.evaluate(model, Counter(), episodes=10).value.mean == 0 + 1 + 2 + 3


@pytest.mark.parametrize("thing", ["admit", None, [0.5, 0.5], {"a": 1}, 2**70, object()])
def test_observations_and_actions_pass_unchanged(thing):
    model = Model(lambda policy, rng: policy(thing) is thing)
    assert playout.evaluate(model, lambda seen: seen, episodes=2).value.mean == 1


@pytest.mark.parametrize(("text", "action"), [("3", 3), ("1,2.5", (1, 2.5)), ("Admit", "Admit")])
def test_a_fixed_action_is_a_literal_or_text(text, action):
    model = Model(lambda policy, rng: repr(policy(0)) == repr(action))
    assert playout.evaluate(model, f"always:{text}", episodes=2).value.mean == 1


def test_further_measures_are_estimated():
    found = playout.evaluate(Model(haggle), positive, episodes=500, seed=0, workers=1)
    assert_near(found.metrics["taken"], OFFERS / 2)


def test_a_model_need_not_ask():
    found = playout.evaluate(Model(lambda _, rng: rng.random()), positive, episodes=500, seed=0)
    assert_near(found.value, 0.5)


def test_policies_meet_the_same_luck_even_if_they_draw():
    policies = [positive, lambda offer, rng: rng.random() < 2 and offer > 0, lambda x: x > 0.2]
    found = playout.compare(Model(haggle), policies, episodes=400, seed=0, workers=1)
    assert found.differences[0].mean == 0
    assert_near(found.differences[1], -OFFERS * 0.2**2 / 4)
    assert found.differences[1].stderr < found.value.stderr / 4


def test_all_randomness_follows_the_seed_and_is_put_back():
    before = random.getstate(), SEEDED.getstate(), UNSEEDED.bit_generator.state
    one, same, other = (
        playout.compare(Model(careless), [positive, "always:0"], episodes=300, seed=seed, workers=1)
        for seed in (0, 0, 1)
    )
    assert one.value == same.value != other.value
    assert one.differences[0].mean == 0
    assert_near(one.value, 3)
    assert one.value.stderr == pytest.approx((6 / 12 / 300) ** 0.5, rel=0.2)
    assert before == (random.getstate(), SEEDED.getstate(), UNSEEDED.bit_generator.state)


def test_a_policys_own_generator_follows_the_seed():
    model, own = Model(lambda policy, rng: policy(0)), np.random.default_rng(3)
    one, same, other = (
        playout.evaluate(model, lambda _: own.random(), episodes=20, seed=seed).value
        for seed in (0, 0, 1)
    )
    assert one == same != other


def test_an_interrupted_run_resumes(tmp_path, monkeypatch, no_drawings):
    task = {"policy": positive, "episodes": 600, "seed": 0, "workers": 1}
    whole, episode = playout.evaluate(Model(haggle), **task), Model.episode
    played = []

    def interrupting(model, policy, rng):
        played.append(rng)
        if len(played) == 400:
            raise KeyboardInterrupt
        return episode(model, policy, rng)

    monkeypatch.setattr(Model, "episode", interrupting)
    with pytest.raises(KeyboardInterrupt):
        playout.evaluate(Model(haggle), out=tmp_path, **task)
    with pytest.raises(InputError, match="source's code or data has changed"):
        playout.evaluate(Model(careless), out=tmp_path, resume=True, **task)
    assert playout.evaluate(Model(haggle), out=tmp_path, resume=True, **task).value == whole.value
    assert len(played) < 700
    assert playout.load(tmp_path).value == whole.value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 0.9}, "--discount cannot be used.*inside `run`"),
        ({"horizon": 10}, "--horizon cannot be used.*inside `run`"),
        ({"average": True}, "--average cannot be used.*own average"),
        ({"metrics": ["taken"]}, "--metric cannot be used"),
        ({"start": 0}, "--start cannot"),
        ({"clock": True}, "--clock cannot"),
        ({"bins": 4}, "--bins cannot"),
        ({"action_mask": True}, "--action-mask cannot"),
        ({"behavior": "random"}, "--behavior cannot"),
        ({"engine": "compiled"}, "--engine cannot"),
        ({"policy": "random"}, "does not list its actions"),
        ({"policy": {0: 1}}, "does not list its actions"),
    ],
)
def test_what_needs_steps_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        playout.evaluate(Model(haggle), **{"policy": positive} | options)


@pytest.mark.parametrize(
    "verb",
    [playout.learn, playout.solve, functools.partial(playout.record, policy=positive, episodes=1)],
)
def test_other_verbs_are_refused(verb):
    with pytest.raises(InputError, match="Use `evaluate`, `compare` or `tune`"):
        verb(Model(haggle))


def process(policy, rng):
    yield policy(0)


def swallowing(policy, rng):
    try:
        return policy(1) + policy(0)
    except Exception:
        return 0


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda policy, rng: None, "run gave None"),
        (lambda policy, rng: "3", "run gave '3'"),
        (lambda policy, rng: np.nan, "run gave nan"),
        (lambda policy, rng: np.ones(2), "run gave array"),
        (lambda policy, rng: (1, 2), r"\(return, measures\)"),
        (process, "must play a whole episode"),
        (lambda policy, rng: (1, {"wait": np.inf}), "measure 'wait': inf"),
        (lambda policy, rng: (1, {2: 1}), "measure 2"),
        (lambda policy, rng: {}["key"], "(?s)run raised KeyError.*Its traceback"),
        (lambda policy, rng: policy(0), "step 0 of episode 0: the policy raised ZeroDivision"),
        (swallowing, "step 1 of episode 0: the policy raised ZeroDivision"),
    ],
)
def test_a_fault_is_named(run, message):
    with pytest.raises(InputError, match=message):
        playout.evaluate(Model(run), lambda seen: 1 / seen)


@pytest.mark.parametrize("run", [3, lambda policy: 0])
def test_run_must_take_a_policy_and_rng(run):
    with pytest.raises(InputError, match=r"run\(policy, rng\)"):
        Model(run)


def test_a_model_that_never_returns_is_stopped(monkeypatch):
    def forever(policy, rng):
        while True:
            policy(0)

    monkeypatch.setattr(model_source, "LONGEST_EPISODE", 100)
    with pytest.raises(InputError, match=r"step 100 .* has not returned"):
        playout.evaluate(Model(forever), positive)
