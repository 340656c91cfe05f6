"""Cells of every kind that files and frames hold."""

import datetime
import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

import playout
from playout import Episode

STEPS = {"episode": [1, 1, 2], "state": [4, 5, 4], "action": [0, 1, 0], "reward": [1.0, 2.0, 3.0]}
EPISODES = [Episode([4, 5], [0, 1], [1, 2], None, True), Episode([4], [0], [3], None, True)]


def written(folder, lines, name="log.csv"):
    (folder / name).write_text("\n".join(lines), encoding="utf-8")
    return folder / name


def value(log, policy):
    return playout.evaluate(log, policy, one_step=True).value.mean


@pytest.mark.parametrize("others", [["1.1", "beta"], ["1.1", "1.2"]])
def test_versions_stay_apart(tmp_path, others):
    rows = [f"{name},{name},{10 * (name == '1.10')}" for name in [*others, "1.10"]]
    log = written(tmp_path, ["state,action,reward", *rows])
    found = playout.evaluate(log, one_step=True, out=tmp_path / "run")
    for result in (found, playout.load(tmp_path / "run")):
        assert (result.states["1.10"].mean, result.states["1.1"].mean) == (10, 0)
    log = written(tmp_path, ["action,reward", *(row.split(",", 1)[1] for row in rows)])
    assert value(log, written(tmp_path, ["action", "1.10"], "new.csv")) == 10
    assert (value(log, "always:1.10"), value(log, "always:1.1")) == (10, 0)


def test_numbers_padded_with_zeros_are_numbers(tmp_path):
    written(tmp_path, ["state,action,reward", "0.50,2.50,7", "0.25,2.50,1"], "log-1.csv")
    written(tmp_path, ["state,action,reward", "0.5,2.5,7"], "log-2.csv")
    log = playout.read_log(tmp_path / "log-*.csv", one_step=True)
    assert [episode.states for episode in log] == [[0.5], [0.25], [0.5]]
    table = written(tmp_path, ["state,action", "0.500,2.500", "0.250,2.5"], "plan.csv")
    assert playout.evaluate(log, table).value.mean == pytest.approx(5)


def test_two_encodings_of_an_accent_are_one_label(tmp_path):
    log = written(tmp_path, ["state,action,reward", "caf\u00e9,0,1", "cafe\u0301,0,1"])
    assert list(playout.read_log(log, one_step=True).labels) == [("caf\u00e9",)]


def test_a_point_beside_decimal_commas_marks_thousands(tmp_path):
    log = written(tmp_path, ["state;action;reward", "1.200;0;1", "0,5;0;1"])
    assert [e.states for e in playout.read_log(log, one_step=True)] == [[1200], [0.5]]
    log = written(tmp_path, ["state;action;reward", "1.200;0;1", "5;0;1"])
    with pytest.raises(playout.InputError, match=r"row 2, column state: .*decimals or thousands"):
        playout.read_log(log, one_step=True)


def test_leading_zeros_far_down_the_file(tmp_path):
    rows = [f"{n},7,7,0" for n in range(3000)]
    log = playout.read_log(
        written(tmp_path, ["episode,state,action,reward", *rows, "007,007,007,1"])
    )
    assert len(log) == 3001
    assert Episode(["007"], ["007"], [1], None, True) in list(log)


@pytest.mark.parametrize("layout", ["{n},{n},1,{note}", "{note},{n},{n},1", "{n},{note},{n},1"])
@pytest.mark.parametrize("marked", [(3,), (3, 4), (3, 1500), (1500, 1990), (1500,)])
def test_a_stray_quote_takes_in_no_row(tmp_path, layout, marked):
    header = (
        layout.replace("{n}", "state", 1).replace("1", "reward").format(n="action", note="note")
    )
    rows = [layout.format(n=n % 2, note='"' * (n in marked)) for n in range(2000)]
    with pytest.raises(playout.InputError, match=f"row {marked[0] + 2} opens a quote"):
        playout.read_log(written(tmp_path, [header, *rows]), one_step=True)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('0,"1', "row 100002 opens a quote"),
        ("0,1,2,3", "row 100002 has more"),
        ("0,\udce9", "UTF-8"),
    ],
)
def test_a_broken_row_in_a_large_file(tmp_path, row, message):
    rows = ["action,reward", *["0,1"] * 10**5, row, *["0,1"] * 10**6]
    (tmp_path / "log.csv").write_bytes("\n".join(rows).encode(errors="surrogateescape"))
    with pytest.raises(playout.InputError, match=message):
        playout.read_log(tmp_path / "log.csv", one_step=True)


def test_notes_of_several_lines_in_a_large_file(tmp_path):
    rows = [f'0,{n},"Dear sir\nit broke\n7"' for n in range(200_000)]
    log = playout.read_log(written(tmp_path, ["action,reward,note", *rows]), one_step=True)
    assert log.episodes.rewards.tolist() == list(range(200_000))


@pytest.mark.parametrize(
    "notes", [['"Dear sir,\nit broke, twice.\n\nYours"', '"a 5"" nail"'], ['a 5" nail', "a nut"]]
)
def test_notes_with_quotes_and_line_breaks_are_read(tmp_path, notes):
    rows = [f"0,1,{notes[0]}", f"1,2,{notes[1]}", "0,3,"]
    log = playout.read_log(written(tmp_path, ["action,reward,note", *rows]), one_step=True)
    assert [episode.rewards for episode in log] == [[1], [2], [3]]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: np.array([*[0] * 1200, n, *[0] * 1200]),
        lambda n: np.array([[0.123456789012 + n * 1e-11], [2]]),
        lambda n: {"b": n, "a": "x"},
        lambda n: (n, 2),
    ],
)
def test_pandas_cells_with_parts(make):
    states = list(map(make, STEPS["state"]))
    plain = [s.ravel().tolist() if isinstance(s, np.ndarray) else s for s in states]
    found = list(playout.read_log(pd.DataFrame(STEPS | {"state": states})))
    assert found == list(playout.read_log(pl.DataFrame(STEPS | {"state": plain})))
    assert len(set(found[0].states)) == 2


def test_a_pandas_index_and_columns_that_repeat():
    frame = pd.DataFrame(STEPS | {"a": 1, "b": [{}, [1], None]}).set_index("episode", drop=False)
    assert list(playout.read_log(frame.rename(columns={"a": "x", "b": "x"}))) == EPISODES


@pytest.mark.parametrize(
    "steps",
    [
        pd.to_timedelta([2, 10, 0], unit="D"),
        pd.to_timedelta([2, 10, 0], unit="s").as_unit("s"),
        pd.PeriodIndex(["2023Q4", "2024Q2", "2025Q1"], freq="Q"),
        pd.Categorical(["start", "end", "start"], ["start", "middle", "end"], ordered=True),
        pd.to_datetime(["2024-01-09", "2024-01-10", "2024-02-01"], utc=True),
        [datetime.timedelta(hours=n) for n in (9, 30, 0)],
    ],
)
def test_steps_of_other_types(tmp_path, steps):
    frame = pd.DataFrame(STEPS | {"step": steps})[::-1]
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, tmp_path / "log.parquet", pa.Table.from_pandas(frame)):
        log = playout.read_log(source)
        assert (list(log), log.cautions) == (EPISODES, ())


def test_parquet_with_uuids_and_repeated_columns(tmp_path):
    names = [uuid.UUID(int=2**127 + n) for n in STEPS["episode"]]
    table = pa.table(STEPS | {"episode": pa.array([name.bytes for name in names], pa.uuid())})
    table = table.append_column("x", [[1, 2, 3]]).append_column("x", [["a", "b", "c"]])
    parquet.write_table(table, tmp_path / "log.parquet")
    for source in (tmp_path / "log.parquet", table, pd.DataFrame(STEPS | {"episode": names})):
        assert list(playout.read_log(source)) == EPISODES


def test_parquet_keeps_the_order_of_an_enum(tmp_path):
    steps = pl.Series(["start", "end", "start"], dtype=pl.Enum(["start", "end"]))
    pl.DataFrame(STEPS | {"step": steps})[[1, 0, 2]].write_parquet(tmp_path / "log.parquet")
    assert list(playout.read_log(tmp_path / "log.parquet")) == EPISODES


@pytest.mark.parametrize("make", [lambda n: [n, 1], lambda n: {"n": n}, float, str])
def test_no_next_state_at_an_end(make):
    columns = {"state": list(map(make, STEPS["state"])), "next_state": [make(5), None, None]}
    assert list(map(len, playout.read_log(pl.DataFrame(STEPS | columns).drop("episode")))) == [2, 1]


def test_next_states_are_compared_before_binning():
    columns = {"state": [0.1, 0.7, 0.3], "next_state": [0.7, 0.9, 0.2]}
    log = playout.read_log(pl.DataFrame(STEPS | columns).drop("episode"), bins="0:1:2")
    assert list(map(len, log)) == [2, 1]


def test_json_lines_of_mixed_types(tmp_path):
    steps = [
        {"state": [13, 2, True], "action": 1, "reward": 0, "terminated": 0, "info": {"a": 1}},
        {"state": [20, 2, False], "action": 0, "reward": 0.1, "terminated": True, "info": [[]]},
        {"state": [9, 5, 0], "action": 1, "reward": 2, "truncated": 1, "info": float("nan")},
    ]
    assert list(playout.read_log(written(tmp_path, map(json.dumps, steps), "log.jsonl"))) == [
        Episode([(13, 2, 1), (20, 2, 0)], [1, 0], [0, 0.1], None, True),
        Episode([(9, 5, 0)], [1], [2], None, False),
    ]


def workbook(path, rows, failed=None):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["state", "action", "reward", "terminated", "x"], *rows]):
            sheet.write_row(number + 2, 1, row)
        if failed:
            sheet.write_formula(failed, "=1/0", None, "#DIV/0!")
    return path


def test_a_workbook_keeps_each_cell(tmp_path):
    rows = [["007", "None", 1.2345e-10, False, 1], [7, 1, "2.5", 0, 1], [0.1, 2, 1 / 3, True, 1]]
    (episode,) = playout.read_log(workbook(tmp_path / "log.xlsx", rows, "F4"))
    assert episode == Episode(["007", 7, 0.1], ["None", 1, 2], [1.2345e-10, 2.5, 1 / 3], None, True)
    for cell, name in [("E5", "terminated"), ("B5", "state"), ("D5", "reward")]:
        with pytest.raises(playout.InputError, match=f"row 5, column {name}: '#ERROR!'"):
            playout.read_log(workbook(tmp_path / "log.xlsx", rows, cell))


def test_a_workbook_with_durations_as_steps(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet, hours = book.add_worksheet(), book.add_format({"num_format": "[h]:mm:ss"})
        sheet.write_row(0, 0, [*STEPS, "step"])
        for row, place, days in [(1, 1, 1.25), (2, 0, 0.5), (3, 2, 0.5)]:
            sheet.write_row(row, 0, [cells[place] for cells in STEPS.values()])
            sheet.write_number(row, 4, days, hours)
    assert list(playout.read_log(tmp_path / "log.xlsx")) == EPISODES


def test_a_policy_in_other_letters(tmp_path):
    log = pl.DataFrame({"state": "L\u00f3w", "action": ["call", "fold"], "reward": [3, 0]})
    table = written(tmp_path, ["state,action", "LO\u0301W,CALL"], "plan.csv")
    for policy in (table, {"l\u00f3w": "Call"}, lambda _: {"CALL": 1}, "ALWAYS:Call"):
        assert value(log, policy) == 3
    with pytest.raises(playout.InputError, match="has no state column"):
        value(log, pl.DataFrame({"action": ["call"]}))
    both = log.with_columns(action=pl.Series(["call", "CALL"]))
    assert (value(both, table), value(both, "always:call")) == (0, 3)
