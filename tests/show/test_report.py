import base64
import gzip
import html
import json
import re
import shlex
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from toys import log_of
from typer.testing import CliRunner

import playout
from playout.cli.commands import app
from playout.notes.evaluation import CouldNotRunOn
from playout.results.formats import to_files
from playout.show import report_table
from playout.show.command import command
from playout.show.pictures.catalogue import pictures

NASTY = ["<script>alert(1)</script>", "$x^$", "[red]_a[/red]", "_\x1b[31m"]
NASTY_LOG = log_of(*[[(s, a, n % 3, 0.25)] for n in range(12) for s in NASTY for a in NASTY])


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def columns_of(page):
    packed = base64.b64decode(re.search('data-packed="(.*?)"', page)[1])
    return json.loads(gzip.decompress(packed))[0]


def test_the_page_opens_with_the_answer_and_needs_nothing_else(tmp_path):
    found = playout.evaluate("Blackjack-v1", "stick:19", seed=0, out="run")
    page = (tmp_path / "run" / "report.html").read_text("utf-8")
    assert re.search(
        r"<main>\s*<h1>On Blackjack-v1, the policy &#34;stick:19&#34; averages -0\.\d+ per", page
    )
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="(.*?)"', page))
    hands, totals, cards, actions, means, lows, _, visits = columns_of(page)
    state = totals, [1 if n == "A" else n for n in cards], [int(n == "soft") for n in hands]
    assert len(means) == len(found.states)
    for place, label in enumerate(zip(*state, strict=True)):
        own = found.states[label]
        assert (visits[place], actions[place]) == (own.visits, "hit" if label[0] < 19 else "stick")
        assert means[place] == pytest.approx(own.mean, abs=0.05)
        assert (lows[place] is None) == (own.low is None)


@pytest.mark.parametrize("verb", ["evaluate", "learn", "compare", "two parts", "tree"])
def test_labels_stay_text_everywhere(verb):
    policy = dict.fromkeys(NASTY, NASTY[0])
    log = NASTY_LOG.with_columns(pl.col("state").alias("$\\y$"))
    fits = (pl.col("state") == NASTY[2]) == (pl.col("action") == NASTY[0])
    paying = NASTY_LOG.select("state", "action", reward=1 * fits)
    found = {
        "evaluate": lambda: playout.evaluate(NASTY_LOG, policy),
        "learn": lambda: playout.learn(NASTY_LOG, "off-policy", seed=0),
        "compare": lambda: playout.compare(NASTY_LOG, dict.fromkeys(NASTY, policy)),
        "two parts": lambda: playout.learn(
            log, "off-policy", columns={"state": ["state", "$\\y$"]}
        ),
        "tree": lambda: playout.learn(pl.concat([paying] * 20), "tree", one_step=True, seed=0),
    }[verb]()
    found = replace(found, source=NASTY[0] + NASTY[1])
    page = found.drawings()["report.html"].decode()  # Matplotlib would fail to parse $x^$.
    assert page.count("<script") == 1
    assert html.escape(NASTY[0]) in page
    assert NASTY[0] not in found._repr_html_()
    assert NASTY[2] in re.sub(r"\s", "", str(found)) or verb == "compare"
    assert "\x1b" not in str(found)


@pytest.mark.parametrize(
    "line",
    [
        "evaluate FrozenLake-v1 --policy random --set map_name=8x8 --set is_slippery=false --horizon 9 --visits every --return-range -1 1 --precision 0.1",  # noqa: E501
        "learn Blackjack-v1 --episodes 900 --tolerance 0.5 --start 13,2,1 --discount 0.9",
        "learn Taxi-v4 --method off-policy --episodes 20 --engine gymnasium --horizon 3 --action-mask --score-episodes 5",  # noqa: E501
        "evaluate CartPole-v1 --policy random --bins=-1:1:2,1,1,2 --episodes 20",
        "compare 'my log*.csv' --policy random --policy 'my policy.csv' --column reward=step --one-step",  # noqa: E501
        "solve FrozenLake-v1 --horizon none --discount 0.9",
    ],
)
def test_the_command_repeats_the_run(line, monkeypatch):
    monkeypatch.setattr(playout.Result, "drawings", lambda *_: {})
    playout.record("FrozenLake-v1", "random", episodes=50, seed=0, out="my log.csv")
    playout.solve("FrozenLake-v1").policy.to_frame().write_csv("my policy.csv")
    assert CliRunner().invoke(app, f"{line} --out first").exit_code == 0
    again, made_up = command(playout.load("first"))
    assert CliRunner().invoke(app, [*shlex.split(again)[1:], "--out", "second"]).exit_code == 0
    assert to_files(playout.load("second")) == to_files(playout.load("first"))
    assert not made_up


def test_a_command_admits_what_it_cannot_name():
    line, made_up = command(playout.evaluate("FrozenLake-v1", lambda s: 1, episodes=5, seed=3))
    assert (line, made_up) == (
        "playout evaluate FrozenLake-v1 --policy file.py:name --episodes 5 --seed 3",
        True,
    )


def test_report_redraws_one_folder_and_sets_several_side_by_side(tmp_path):
    for name, method in (("a", "auto"), ("b", "epsilon-greedy")):
        playout.learn("FrozenLake-v1", method, episodes=3000, seed=0, out=name)
    before = {path: path.read_bytes() for path in (tmp_path / "a").iterdir()}
    (tmp_path / "a" / "report.html").unlink()
    assert CliRunner().invoke(app, "report a").exit_code == 0
    assert {path: path.read_bytes() for path in (tmp_path / "a").iterdir()} == before

    for _ in range(2):
        page = playout.report("a", "b").read_text("utf-8")
    assert all(text in page for text in ("a: value", "b: value", "--method epsilon-greedy"))
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(playout.InputError, match="--overwrite"):
        playout.report("a", "b")


def test_a_table_too_large_for_the_page_keeps_the_most_visited(monkeypatch):
    monkeypatch.setattr(report_table, "_MOST_BYTES", 1500)
    found = playout.evaluate("Blackjack-v1", "random", seed=0)
    table = report_table.table_of([found], [""])
    visits = columns_of(f'data-packed="{table.packed}"')[-1]
    assert (len(table.packed) <= 1500, table.of) == (True, len(found.states))
    assert sorted(visits) == sorted(found.states.visits)[-table.rows :]


def test_values_are_said_to_cover_the_horizon_only_if_episodes_ran_on():
    found = playout.evaluate("FrozenLake-v1", "random", horizon=5, episodes=200, seed=0)
    stopped = replace(found, codes=[CouldNotRunOn(1, 200).code])
    notes = (" ".join(report_table.table_of([one], [""]).notes) for one in (found, stopped))
    assert ["a full 5 steps" in text for text in notes] == [True, False]


def test_a_grid_world_is_a_map_with_arrows():
    best = playout.solve("FrozenLake-v1", discount=0.99, horizon=None)
    axes = best.plot().axes[0]
    cells, arrows = axes.images[0].get_array(), axes.collections[0]
    assert np.flatnonzero(cells.mask).tolist() == [5, 7, 11, 12, 15]
    assert cells[0, 0] == pytest.approx(0.542026, abs=1e-6)
    for x, y, across, down in zip(arrows.X, arrows.Y, arrows.U, arrows.V, strict=True):
        move = [(-1, 0), (0, 1), (1, 0), (0, -1)][best.policy(4 * round(y) + round(x))]
        assert (np.sign(across), np.sign(down)) == move
    assert re.search(r"← +↑ +↑ +↑ *\n← +# +[←→] +#", str(best))


def test_two_parts_make_a_heat_map_with_gaps_where_nobody_went():
    log = pl.DataFrame(
        {"state_0": [0, 0, 2], "state_1": ["a", "b", "b"], "action": 0, "reward": [1, 0, 3]}
    )
    cells = playout.evaluate(log, one_step=True).plot().axes[0].images[0].get_array()
    assert cells.tolist() == [[1, 0], [None, None], [None, 3]]


def test_unsettled_cells_are_marked():
    found = playout.learn("Blackjack-v1", episodes="300k", seed=0)
    unsettled = int((~found.policy.settled).sum())
    assert 0 < unsettled < 280
    assert sum(len(axes.patches) for axes in found.plot().axes) == unsettled
    assert len(re.findall(r"[HS]\?", str(found))) == unsettled


def test_the_pictures_of_a_run_and_of_a_log():
    found = playout.evaluate("FrozenLake-v1", "random", episodes=5000, seed=0)
    line = found.plot("convergence").axes[0].lines[0]
    assert line.get_xydata()[-1].tolist() == [5000, found.value.mean]
    assert found.plot()._repr_png_().startswith(b"\x89PNG")

    log = log_of(*[[("s", "a", 1, 0.5)]] * 30, *[[("t", "a", n % 2, 0.5)] for n in range(30)])
    weighed = playout.evaluate(log, {"s": "a", "t": "b"})
    assert list(pictures(weighed)) == ["values", "estimators", "weights", "coverage"]
    assert weighed.diagnostics["weight_shares"] == [[30, 1.0], [60, 1.0]]
    assert weighed.plot("coverage").axes[0].lines[1].get_xydata().tolist() == [[1.5, 0.5]]
