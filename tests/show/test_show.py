import io
import itertools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from toys import random_problem

import playout
from playout.envs.layouts import Action, Axis, Layout, Panel
from playout.notes.numbers import number
from playout.run import progress
from playout.show import wording
from playout.show.pictures.charts import strategy_chart
from playout.show.pictures.style import to_png


def test_the_surfaces_show_each_value_at_its_place():
    found = playout.solve("Blackjack-v1", "stick:19")
    figure = found.plot()
    assert [axes.get_title() for axes in figure.axes] == ["Soft (usable ace)", "Hard"]
    for axes, ace in zip(figure.axes, (1, 0), strict=True):
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("Dealer showing", "Player sum")
        assert (axes.get_xlim(), axes.get_ylim()) == ((1, 10), (12, 21))
        corners = [
            np.mean(
                [found.states[total + up, dealer + on, ace].mean for up, on in np.ndindex(2, 2)]
            )
            for total in range(12, 21)
            for dealer in range(1, 10)
        ]
        assert axes.collections[0].get_array().tolist() == pytest.approx(corners)


def test_no_surface_covers_an_unvisited_state():
    found = playout.evaluate("Blackjack-v1", "stick:20", start="13,2,1", episodes=100, seed=0)
    figure = found.plot()
    assert not any(axes.collections for axes in figure.axes)
    assert to_png(figure).startswith(b"\x89PNG")
    assert " 4 . " in " ".join(str(found).split())


def test_the_chart_is_the_policy():
    best = playout.solve("Blackjack-v1")
    for axes, ace in zip(best.plot().axes, (1, 0), strict=True):
        assert len(axes.texts) == (100 if ace else 180)
        for text in axes.texts:
            column, row = text.get_position()
            dealer, total = column + 1, int(axes.get_yticklabels()[row].get_text())
            assert text.get_text() == "SH"[best.policy((total, dealer, ace))]
    assert "12 H H H H H H H H H H 12 H H H S S S H H H H" in " ".join(str(best).split())
    assert best.plot("values").axes[0].name == "3d"


def test_the_chart_leaves_out_guesses():
    found = playout.learn("Blackjack-v1", episodes=20, tolerance=2, seed=0)
    drawn = sum(len(axes.texts) for axes in found.plot().axes)
    assert drawn == np.count_nonzero(found.policy.visits) < 280


def test_any_other_problem_gets_sorted_intervals():
    found = playout.evaluate(random_problem(0, states=15), "random", engine="table", seed=0)
    labels = [int(label.get_text().split()[0]) for label in found.plot().axes[0].get_yticklabels()]
    assert labels == sorted(found.states, key=lambda state: -found.states[state].mean)
    assert wording.interval(found.states[14]) in str(found)


def test_users_names_stay_text():
    found = replace(playout.solve("FrozenLake-v1"), source="[red]$x^$[/] :smile:")
    assert "[red]$x^$[/] :smile:" in str(found)
    assert to_png(found.plot())


@pytest.mark.parametrize(
    ("value", "precision", "text"),
    [
        (-0.19745, 0.0026, "-0.1974"),
        (1e9 + 0.0123, 0.02, "1000000000.012"),
        (-0.00001, 0.1, "0.00"),
        (-65432.1, 400, "-65432"),
        (1.2345e-12, 1e-13, "1.23e-12"),
        (-13.0, None, "-13"),
    ],
)
def test_figures_are_as_long_as_their_precision(value, precision, text):
    assert number(value, precision) == text


@pytest.mark.parametrize(("terminal", "patience", "shown"), [(1, 0, 1), (0, 0, 0), (1, 1e9, 0)])
def test_progress_shows_on_long_runs_in_a_terminal(monkeypatch, terminal, patience, shown):
    stream = io.StringIO()
    stream.isatty = lambda: bool(terminal)
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", patience)
    monkeypatch.setenv("TERM", "xterm")
    playout.learn("Blackjack-v1", episodes=2000, seed=0)
    assert ("of 2,000 episodes" in stream.getvalue()) == shown


def test_a_layout_draws_any_state_of_three_parts():
    states = list(itertools.product(["low", "high"], range(3), ["dry", "wet", "icy"]))
    rows = [(*state, action, action == state[1]) for state in states for action in range(3)]
    parts = ["load", "gear", "road"]
    log = pl.DataFrame(rows * 5, [*parts, "action", "reward"], orient="row")
    found = playout.learn(log, one_step=True, columns={"state": parts}, holdout=0)
    loads = Axis(0, "Load", ["low", "high"], ["L", "H"])
    gears = Axis(1, "Gear", range(3), ["1st", "2nd", "3rd"])
    panels = [Panel(loads, gears, road, {2: road}) for road in ("dry", "wet", "flooded")]
    actions = [Action(code, letter, letter) for code, letter in enumerate("ABC")]
    figure = strategy_chart(found, Layout(panels, "", actions, [], (0, 1)))
    drawn = [{text.get_position(): text.get_text() for text in axes.texts} for axes in figure.axes]
    expected = {(gear, load): "ABC"[gear] for gear in range(3) for load in range(2)}
    assert drawn == [expected, expected, {}]
    assert to_png(figure)


def test_blackjacks_column_names_alone_make_no_chart():
    log = pl.DataFrame({"player": [40, 50], "dealer": 1, "ace": 0, "action": 1, "reward": [0, 1]})
    found = playout.evaluate(log, one_step=True)
    assert "Usable ace" not in str(found)
    assert found.plot().axes[0].name != "3d"


def test_a_result_without_state_values_draws_no_empty_surfaces():
    log = playout.record("Blackjack-v1", "random", episodes=1000, seed=0)
    found = playout.learn(log, seed=0)
    assert not len(found.states)
    assert {"policy.png", "values.png"} & set(found.drawings()) == {"policy.png"}
