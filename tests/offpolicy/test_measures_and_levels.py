import numpy as np
import pandas as pd
import pytest
from toys import z_bound

import playout
from playout.offpolicy.weighing import Weigher

RUN = {"one_step": True, "workers": 1}


def customers(rows=4000, north=1.0, seed=0):
    """A call gains 0.5 in the south and `north` in the north, and takes 2 minutes on average."""
    rng = np.random.default_rng(seed)
    called, is_north = rng.integers(2, size=(2, rows))
    return {
        "state": rng.random(rows),
        "action": np.where(called, "call", "none"),
        "probability": np.full(rows, 0.5),
        "reward": called * np.where(is_north, north, 0.5) + rng.normal(0, 0.5, rows),
        "minutes": called * rng.exponential(2, rows),
        "fee": 0.25 * called,
        "Region": np.where(is_north, "north", "south"),
    }


def upper_half(state):
    return "call" if state > 0.5 else "none"


def assert_near(pairs):
    for found, exact in pairs:
        assert abs(found.mean - exact) < z_bound(len(pairs)) * found.stderr
        assert found.high - found.low > 3 * found.stderr


def test_outcomes_shares_and_ratios_have_their_values():
    exact = {"minutes": 1, "share:call": 0.5, "fee": 0.125, "reward/minutes": 0.375}
    found = playout.compare(customers(), [upper_half, "always:call"], metrics=list(exact), **RUN)
    gaps = found.metric_differences
    pairs = [(found.metrics[name], value) for name, value in exact.items()]
    assert_near([*pairs, (gaps["minutes"][0], 1), (gaps["reward/minutes"][0], 0)])


def test_a_share_is_of_the_decisions_in_longer_episodes():
    log = playout.record("Blackjack-v1", "random", episodes="20k", seed=0)
    found = playout.evaluate(log, lambda hand: (0.75, 0.25), metrics=["share:1"])
    assert_near([(found.metrics["share:1"], 0.25)])


def test_a_cost_is_taken_off_the_reward():
    columns = {"reward": "reward", "cost": "fee"}
    found = playout.evaluate(customers(), "always:call", columns=columns, **RUN)
    assert_near([(found.value, 0.5)])


@pytest.mark.parametrize("north", [0.5, 1.0])
def test_levels_have_their_own_answers_and_differ_only_if_they_do(north, tmp_path):
    policies = ["always:none", "always:call"]
    found = playout.compare(customers(north=north), policies, by="region", out=tmp_path, **RUN)
    assert_near(
        [(found.by["north"].differences[0], north), (found.by["south"].differences[0], 0.5)]
    )
    assert found.diagnostics["levels_differ"] == (north != 0.5)
    assert playout.load(tmp_path).by == found.by


def test_the_log_is_weighed_once_for_all_levels(monkeypatch):
    calls, weigh_all = [], Weigher.weigh_all
    monkeypatch.setattr(Weigher, "weigh_all", lambda *given: calls.append(1) or weigh_all(*given))
    log = customers(600) | {"Region": np.arange(600) % 6}
    assert len(playout.evaluate(log, "always:call", by="region", **RUN).by) == 6
    assert len(calls) == 3  # The others are for the policy and the player on the whole log.


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"by": "fee"}, "may have changed it"),
        ({"by": "reward"}, "known before the first action"),
        ({"by": "state"}, "the limit is 50"),
        ({"metrics": ["hours"]}, "no outcome 'hours'"),
        ({"metrics": ["region"]}, "needs a number"),
        ({"metrics": ["share:mail"]}, "names no action"),
    ],
)
def test_what_cannot_be_asked_is_refused(more, words):
    with pytest.raises(playout.InputError, match=words):
        playout.evaluate(customers(500), "always:call", **more, **RUN)


def test_a_dict_of_arrays_is_a_log_and_a_frame_gets_an_action_for_each_row():
    log = customers(1000)
    log["state"] = np.column_stack([log["state"], log["Region"] == "north"])
    log["reward"] = np.where(log["state"][:, 0] > 0.5, 1, -1) * (log["action"] == "call")
    policy = playout.learn(log, "tree", seed=0, **RUN).policy
    frame = pd.DataFrame({"id": [7, 8], "State_1": [0, 1], "state_0": [0.1, 0.9]})
    assert policy(frame).tolist() == ["none", "call"]
    with pytest.raises(playout.InputError, match="asks about"):
        policy(frame[["id"]])
    with pytest.raises(playout.InputError, match="differ in length"):
        playout.evaluate(log | {"reward": [1, 2]}, **RUN)
