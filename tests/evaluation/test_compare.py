import json

import numpy as np
import pytest
from scipy import stats
from toys import FALSE_ALARM, Tabular, log_of, loop, random_problem, said, z_bound

import playout
from playout.results.formats import to_files

GAME, RULES = "Blackjack-v1", ["stick:17", "stick:18", "stick:15"]
EXACT = [playout.solve(GAME, rule).value.mean for rule in RULES]


def assert_mostly_hold(misses, runs):
    assert misses <= stats.binom.isf(FALSE_ALARM, runs, 0.05)


def misses(found, exact):
    gaps = zip(found.differences, exact[1:], strict=True)
    return any(d.low is not None and not d.low <= value - exact[0] <= d.high for d, value in gaps)


@pytest.mark.parametrize(("engine", "episodes"), [("table", 300_000), ("gymnasium", 2000)])
def test_common_random_numbers_cut_the_variance(engine, episodes):
    found = playout.compare(GAME, RULES[:2], engine=engine, episodes=episodes, seed=0, workers=1)
    (gap,) = found.differences
    assert 3 * gap.stderr**2 < sum(value.stderr**2 for value in found.values)
    assert abs(gap.mean - (EXACT[1] - EXACT[0])) < z_bound() * gap.stderr
    assert gap.mean == pytest.approx(found.values[1].mean - found.values[0].mean)


def test_the_best_is_named_and_saved(tmp_path):
    found = playout.compare(
        GAME, dict(zip("abc", RULES, strict=True)), seed=0, out=tmp_path, episodes="2M"
    )
    assert (found.best, found.verdict) == ("abc"[np.argmax(EXACT)], "ok")
    alone = playout.evaluate(GAME, RULES[0], seed=0, episodes="2M").value
    assert found.value == found.values[0]
    assert (found.value.low, found.value.high) == pytest.approx((alone.low, alone.high))
    assert to_files(playout.load(tmp_path)) == to_files(found)
    assert [list(gap) for gap in json.loads(found.to_json())["differences"]] == [
        ["mean", "stderr", "low", "high"]
    ] * 2


def test_a_policy_does_not_beat_itself():
    found = playout.compare(GAME, ["stick:17"] * 2, episodes=1000, seed=0)
    (gap,) = found.differences
    assert (found.best, found.verdict, gap.mean) == (None, "weak", 0)
    assert gap.low < 0 < gap.high
    assert (found.runner_up, found.lead) == (None, None)
    assert "in every episode: stick:17 (#1), stick:17 (#2)" in found.reasons[0]


def test_the_intervals_hold_together():
    env, rules = random_problem(0, states=2), ["always:0", "always:1", "always:2"]
    exact, task = [playout.solve(env, rule).value.mean for rule in rules], {"engine": "table"}
    runs = [playout.compare(env, rules, episodes=400, seed=seed, **task) for seed in range(150)]
    assert_mostly_hold(sum(misses(run, exact) for run in runs), 150)
    two = playout.compare(env, rules[:2], episodes=400, seed=0, **task).differences[0]
    three = runs[0].differences[0]
    assert three.mean == pytest.approx(two.mean)
    assert three.low < two.low < two.high < three.high


def test_they_hold_where_policies_seldom_part():
    env = Tabular(
        [
            [[(0.498, 0, 0, True), (0.5, 0, 1, True), (0.002, 1, 0, False)]] * 2,
            [[(1, 0, r, True)] for r in (0, 1)],
        ],
        start=[1, 0],
    )
    policies = [{0: 0, 1: 0}, {0: 0, 1: 1}]
    runs = [
        playout.compare(env, policies, engine="table", episodes=300, seed=s) for s in range(100)
    ]
    assert sum(run.differences[0].mean == 0 for run in runs) > 30
    assert_mostly_hold(sum(misses(run, [0, 0.002]) for run in runs), 100)


def paying(extra):
    """Both actions get a widely varying amount, and action 1 also gets `extra(rng)`."""

    def step(state, action, rng):
        return 0, 100 * rng.normal() + action * extra(rng), True

    return playout.Simulator(lambda rng: 0, step, 2, shape=1)


PLAIN = {"engine": "interpreted", "episodes": 1000, "workers": 1}


def test_policies_that_often_part_are_told_apart_as_by_a_paired_t_test():
    source, policies = paying(lambda rng: rng.normal(0.3, 1)), {"a": {0: 0}, "b": {0: 1}}
    found = playout.compare(source, policies, seed=0, **PLAIN)
    (gap,) = found.differences
    assert 1 < (gap.high - gap.low) / (2 * stats.t.isf(0.025, 999) * gap.stderr) < 1.25
    assert (found.best, found.runner_up, found.lead, found.verdict) == ("b", "a", gap, "ok")
    assert "assumed_differences" in found.codes
    guarded = playout.compare(source, policies, seed=0, return_range=(-600, 600), **PLAIN)
    assert guarded.differences[0].high - gap.mean > 1200 / 1001


def test_a_difference_that_is_nearly_always_the_same_is_not_taken_for_certain():
    source = paying(lambda rng: 0.1 - 200 * (rng.random() < 0.001))
    runs = [playout.compare(source, [{0: 0}, {0: 1}], seed=s, **PLAIN) for s in range(20)]
    assert any(run.differences[0].mean == pytest.approx(0.1) for run in runs)
    assert_mostly_hold(sum(misses(run, [0, -0.1]) for run in runs), 20)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1, 2, 0]])
def test_the_lead_is_over_the_nearest_rival_in_any_order(order):
    found = playout.compare(GAME, [RULES[n] for n in order], episodes="2M", seed=0)
    second, first = np.argsort(EXACT)[1:]
    lead = found.lead
    assert (found.best, found.runner_up) == (RULES[first], RULES[second])
    assert abs(lead.mean - (EXACT[first] - EXACT[second])) < z_bound() * lead.stderr
    assert 0 < lead.low < lead.mean < lead.high
    assert f'It leads "{RULES[second]}" by 0.0' in said(found)


def test_a_log_gives_the_lead_too():
    log = log_of(*[[("s", "ab"[n % 2], n % 2 + n % 3, 0.5)] for n in range(600)])
    found = playout.compare(log, {"good": {"s": "b"}, "bad": {"s": "a"}})
    assert (found.runner_up, found.lead.mean) == ("bad", pytest.approx(1, abs=0.005))
    assert found.lead.low == -found.differences[0].high
    assert (
        "It leads &#34;bad&#34; by 1.00 (95% interval" in found.drawings()["report.html"].decode()
    )


def test_a_policy_that_never_ends_is_named():
    env = Tabular([[loop().P[0][0], [(1.0, 0, 1, True)]]])
    found = playout.compare(env, {"goes": {0: 1}, "stays": {0: 0}}, engine="table")
    assert (found.verdict, found.best) == ("unanswerable", None)
    assert "An episode of stays had not ended" in found.reasons[0]
    assert "cannot tell" in str(found)


def test_on_a_log_the_episodes_are_paired():
    logs = [playout.record(GAME, "stick:18", epsilon=0.3, episodes=6000, seed=s) for s in range(25)]
    runs = [playout.compare(log, RULES[:2]) for log in logs]
    assert_mostly_hold(sum(misses(run, EXACT[:2]) for run in runs), 25)
    (gap,), values = runs[0].differences, runs[0].values
    assert values[1] == playout.evaluate(logs[0], RULES[1]).value
    assert gap.high - gap.low < 0.7 * sum(value.high - value.low for value in values)
    spread = np.var([run.differences[0].mean for run in runs], ddof=1) / gap.stderr**2
    assert stats.chi2.ppf(FALSE_ALARM, 24) < 24 * spread < stats.chi2.isf(FALSE_ALARM, 24)


def test_a_log_that_never_tried_an_action_cannot_rank_it():
    log = log_of(*[[("s", "a", n % 2, 0.5)] for n in range(200)])
    found = playout.compare(log, [{"s": "a"}, {"s": "b"}])
    assert (found.verdict, found.best, found.differences[0].mean) == ("unanswerable", None, None)


@pytest.mark.parametrize("policy", [None, "stick:17", ["stick:17"], ["random"] * 101])
def test_it_takes_several_policies(policy):
    with pytest.raises(playout.InputError, match="from 2 to 100 policies"):
        playout.compare(GAME, policy)


def test_policies_that_act_alike_are_not_sent_for_more_episodes():
    same = ["stick:17", lambda hand: int(hand[0] < 17)]
    result = playout.compare("Blackjack-v1", same, episodes=1000, seed=0)
    assert (result.best, "acted alike" in result.cause) == (None, True)
    assert "episodes" not in result.next_step


def test_a_training_run_whose_returns_are_all_equal_leaves_its_method_an_interval():
    nearly_sure, coin = [(1 - 1e-12, 0, 1, True), (1e-12, 0, 0, True)], [(0.5, 0, 0, True)]
    env = Tabular([[nearly_sure, [*coin, (0.5, 0, 1, True)]]])
    steady, risky = [lambda state: 0] * 5, [lambda state: 1] * 5
    task = {"engine": "table", "episodes": 1000}
    found = playout.compare(env, {"steady": steady, "risky": risky}, seed=0, **task)
    assert (found.best, found.verdict, found.runs[0][0].stderr) == ("steady", "ok", None)
    assert found.values[0].low <= found.runs[0][0].low < 1
    unknown = playout.compare(env, {"a": steady, "b": steady}, seed=0, **task)
    assert ("no_intervals" in unknown.codes, "runs_overlap" in unknown.codes) == (True, False)
