import shlex

import numpy as np
import pytest
import ranges
import reorder
from scipy import stats
from toys import Tabular, draw_nothing, z_bound
from typer.testing import CliRunner

import playout
from playout.cli.commands import app
from playout.options.parameters import Span, parameters
from playout.show.command import command
from playout.simulators import compiling

QUICK = {"seed": 0, "workers": 1}

DESK = """
import playout

def run(policy, rng):
    amount, kind = policy("morning")
    return -(amount - 3.3) ** 2 + (kind == "b") + rng.normal() + 0.1 * amount * rng.normal()

def rule(observation, amount, kind="a"):
    return amount, kind

desk = playout.Model(run)
"""


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "desk.py").write_text(DESK)
    return "desk.py:desk", "desk.py:rule"


def test_a_thousand_settings_are_raced_with_one_compilation():
    ranges = {"low": list(range(1, 21)), "high": (21, 70)}
    task = {"average": True, "horizon": 400, "score_episodes": 50, **QUICK}
    playout.evaluate(reorder.shop, "always:10", horizon=5, episodes=2, clock=True)
    before = len(compiling._made)
    result = playout.tune(reorder.shop, reorder.rule, ranges, **task)
    assert len(compiling._made) - before <= 1
    exact, tried = reorder.exact_value(**result.parameters), result.diagnostics["tried"]
    assert (result.engine, result.verdict) == ("compiled", "ok")
    assert exact > -35.022 * 1.002
    assert abs(result.value.mean - exact) < z_bound() * result.value.stderr
    assert {"low": 6, "high": 40} in [result.parameters, *result.diagnostics["tied"]]
    assert len(tried["episodes"]) == 1000
    assert np.median(tried["episodes"]) * 4 < tried["episodes"][0]
    assert result.policy(0) == result.parameters["high"]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda stock, low: 12 // (low - 3) % 5 + 10, "With low=3: At step 0.*ZeroDivisionError"),
        (lambda stock, low: 100 * low, "With low=3: At step 0.*gave 300"),
    ],
)
def test_a_fault_names_the_setting(rule, words):
    with pytest.raises(playout.InputError, match=words):
        playout.tune(reorder.shop, rule, {"low": (0, 4)}, horizon=5, **QUICK)


def test_real_and_listed_parameters_of_a_model_and_the_folder_as_a_policy(desk):
    words = f"tune {desk[0]} --policy {desk[1]} --param amount=-5.5:20.5 --param kind=a,b,c"
    words += " --episodes 4000 --seed 0"
    done = CliRunner().invoke(app, [*words.split(), "--out", "best", "--workers", "1"])
    assert done.exit_code == 0, done.stderr
    result = playout.load("best")
    assert result.parameters == {"amount": pytest.approx(3.3, abs=0.25), "kind": "b"}
    assert result.episodes <= 4000
    assert shlex.split(command(result)[0]) == ["playout", *words.split()]
    assert "kind=b" in done.stdout
    assert result.policy("morning") == tuple(result.parameters.values())
    assert result.plot().axes[0].get_ylabel() == "kind"
    again = playout.evaluate(desk[0], "best", episodes=1000, **QUICK).value
    assert abs(again.mean - 1 + (result.parameters["amount"] - 3.3) ** 2) < z_bound() * again.stderr


def test_a_winner_at_the_edge_is_weak(desk):
    result = playout.tune(*desk, {"amount": (5, 9)}, episodes=500, **QUICK)
    assert (result.parameters, result.verdict) == ({"amount": 5}, "weak")
    assert "edge of its range, 5" in result.reasons[1]


def test_a_folder_finds_its_rule_again_or_says_why_not(desk, tmp_path, monkeypatch):
    draw_nothing(monkeypatch)
    task = {"params": {"amount": [3]}, "score_episodes": 20, **QUICK}
    playout.tune(*desk, out="named", **task)
    result = playout.tune(desk[0], lambda seen, amount: (amount, "a"), out="nameless", **task)
    assert playout.evaluate(desk[0], result, episodes=20).value.mean is not None
    with pytest.raises(playout.InputError, match="cannot load"):
        playout.evaluate(desk[0], "nameless")
    (tmp_path / "desk.py").write_text(DESK + "\nmore = 1\n")
    assert playout.load("named").policy(None) == (3, "a")


def test_on_a_table_the_winner_is_the_exact_best():
    def rule(hand, stick_at):
        return int(hand[0] < stick_at)

    result = playout.tune("Blackjack-v1", rule, {"stick_at": range(12, 22)}, **QUICK)
    exact = {n: playout.solve("Blackjack-v1", f"stick:{n}").value.mean for n in range(12, 22)}
    assert result.engine == "table"
    assert result.parameters == {"stick_at": max(exact, key=exact.get)}
    assert playout.solve("Blackjack-v1", result).value.mean == max(exact.values())


def test_a_rare_loss_that_the_scoring_finds_reopens_the_race():
    moves, rewards = np.zeros((2, 3, 3)), np.array([[10.0, 9.0], [-1e5, -1e5], [0, 0]])
    moves[:, :, 2], moves[0, 0] = 1, [0, 1e-4, 1 - 1e-4]
    table = playout.from_arrays(moves, rewards)
    result = playout.tune(table, lambda state, insure: insure, {"insure": [0, 1]}, **QUICK)
    assert result.parameters == {"insure": 1}


def test_runs_are_made_longer_if_a_loser_is_catching_up():
    """Investing pays more with every step, and overtakes only after the first runs have ended."""
    moves, ages = np.zeros((2, 1500, 1500)), np.arange(1500)
    moves[0, :, 0], moves[1, ages, np.minimum(ages + 1, 1499)] = 1, 1
    table = playout.from_arrays(moves, np.column_stack((np.ones(1500), ages / 1000)))
    task = {"average": True, "episodes": 500, "horizon": 40_000, "score_episodes": 10, **QUICK}
    result = playout.tune(table, lambda age, invest: invest, {"invest": [0, 1]}, **task)
    assert result.parameters == {"invest": 1}


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("5:30", Span(5, 30)),
        (" -1 : 2.5", Span(-1.0, 2.5)),
        ("a, b,3,true", ["a", "b", 3, True]),
        ("7", [7]),
        (range(2, 5), Span(2, 4)),
        (np.array([0.5, 0.5, 2]), [0.5, 2.0]),
    ],
)
def test_parameters_are_read_as_typed(given, read):
    assert repr(parameters("--param", {"x": given})) == repr({"x": read})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"params": {"amount": "30:5"}}, "lower end first"),
        ({"params": {"amount": "1:9:2"}}, "needs two numbers"),
        ({"params": {"amount": "a:b"}}, "needs two numbers"),
        ({"params": {"amount": "1:"}}, "NAME=LOW:HIGH"),
        ({"params": {"amount": (0, np.inf)}}, "finite ends"),
        ({"params": {"amount": []}}, "list of 1 to"),
        ({"params": {}}, "parameters to tune"),
        ({"params": {"amuont": (1, 2)}}, "cannot be called as"),
        ({"params": {"kind": ["a"]}}, "missing a required argument: 'amount'"),
        ({"policy": "random"}, "needs a function"),
        ({"policy": None}, "which rule"),
        ({"source": "log.csv"}, "not a log"),
    ],
)
def test_bad_input_is_named(desk, given, words):
    usual = {"source": desk[0], "policy": desk[1], "params": {"amount": (1, 2)}}
    with pytest.raises(playout.InputError, match=words):
        playout.tune(**(usual | given))


def test_with_a_range_a_prize_that_has_not_come_keeps_its_setting_in_the_race():
    moves, rewards = np.zeros((2, 3, 3)), np.array([[0.2, 0.0], [1000, 1000], [0, 0]])
    moves[:, :, 2], moves[1, 0] = 1, [0, 1e-3, 1 - 1e-3]
    task = {"episodes": "100k", "return_range": (0, 1000), "workers": 1}
    for seed in range(12):
        found = playout.tune(
            playout.from_arrays(moves, rewards), lambda _, a: a, {"a": [0, 1]}, seed=seed, **task
        )
        assert {"a": 1} in [found.parameters, *found.diagnostics["tied"]]


def test_a_batched_rule_is_tuned_and_then_not_shown_a_clock():
    rule = playout.batched(lambda hands, least: (hands[:, 0] < least).astype(int))
    result = playout.tune("Blackjack-v1", rule, {"least": [17, 21]}, episodes=5000, **QUICK)
    assert result.parameters == {"least": 17}
    with pytest.raises(playout.InputError, match="tuned without --clock"):
        playout.evaluate("Blackjack-v1", result, clock=True, horizon=9)


def test_a_setting_that_never_ends_does_not_win():
    table = Tabular([[[(1.0, 0, 0.0, False)], [(1.0, 0, -5.0, True)]]], [1.0])
    result = playout.tune(
        table, lambda _, go: go, {"go": [0, 1]}, engine="table", episodes=100, **QUICK
    )
    assert (result.parameters, result.verdict) == ({"go": 1}, "weak")


@pytest.mark.parametrize("ends", [(0, 100_000), (-1e5, 1e5)])
def test_ranges_that_are_far_too_wide_lose_nothing(ends):
    stocks, params = ranges.one_shot(ranges.stock_cost, 3), dict.fromkeys("abc", ends)
    result = playout.tune(stocks, ranges.three, params, episodes="2M", **QUICK)
    least = ranges.exact_stock_cost(stats.poisson.ppf(6 / 7, [7, 21, 63]))
    assert result.verdict == "ok"
    assert ranges.exact_stock_cost(list(result.parameters.values())) < 1.01 * least
    assert result.diagnostics["tolerance"] < 0.003 * least


def test_settings_that_are_as_good_as_the_winner_are_close_to_it():
    task = {"average": True, "horizon": 4000, "score_episodes": 16, **QUICK}
    result = playout.tune(reorder.shop, reorder.rule, {"low": (1, 20), "high": (21, 70)}, **task)
    own, tolerance = reorder.exact_value(**result.parameters), result.diagnostics["tolerance"]
    assert result.diagnostics["tied"]
    assert all(own - reorder.exact_value(**one) <= tolerance for one in result.diagnostics["tied"])


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_prize_has_its_chance_to_come(seed):
    moves, rewards = np.zeros((4, 3, 3)), np.zeros((3, 4))
    moves[:, :, 2], moves[3, 0], rewards[0, 0], rewards[1] = 1, [0, 2e-5, 1 - 2e-5], 1, 1.5e5
    table = playout.from_arrays(moves, rewards)
    assert playout.tune(table, lambda _, k: k, {"k": [0, 1, 2, 3]}, seed=seed).parameters["k"] == 3


@pytest.mark.parametrize(
    ("ends", "best", "verdict"),
    [((-10, 0), 3, "weak"), ((-10, 0.0), 3, "weak"), ((0, 10.0), -3, "ok"), ((1, 1e4), 9, "ok")],
)
def test_only_a_lower_edge_of_0_is_a_natural_one(ends, best, verdict):
    model = playout.Model(lambda policy, rng: -1 - (policy(0) - best) ** 2 + rng.normal() / 100)
    task = {"episodes": 6000, "score_episodes": 50, **QUICK}
    result = playout.tune(model, lambda _, x: x, {"x": ends}, **task)
    assert result.verdict == verdict
    assert result.parameters["x"] == pytest.approx(np.clip(best, *ends), abs=0.1)


def test_a_narrow_peak_in_generous_ranges_is_found():
    def loss(x, rng):
        return -np.exp(-(((x[0] - 220) / 20) ** 2) - ((x[1] - 9) / 3) ** 2)

    task = {"params": {"a": (0, 2000.0), "b": (0, 100.0)}, **QUICK}
    assert playout.tune(ranges.one_shot(loss, 2, 0.1), ranges.two, **task).value.mean > 0.99


def test_few_settings_get_runs_long_enough_for_a_late_payoff():
    def step(age, tends, rng):
        age = min(age + 1, 20_000) * tends
        return age, rng.normal() - tends / 2 + 3.0 * (age == 20_000), False

    orchard, task = playout.Simulator(lambda rng: 0, step, 2), {"average": True, **QUICK}
    result = playout.tune(
        orchard, lambda _, tends: tends, {"tends": [0, 1]}, score_episodes=16, **task
    )
    assert result.parameters == {"tends": 1}
