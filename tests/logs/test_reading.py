import gzip
import io

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import playout
from playout import Episode

CLEAN = """\
episode,step,state,action,reward,probability,terminated,truncated
2,0,12,go,0.5,0.25,false,false
2,1,13,stop,-1.5,0.75,true,false
10,0,13,go,1200,0.25,false,true
"""
EPISODES = [
    Episode([12, 13], ["go", "stop"], [0.5, -1.5], [0.25, 0.75], True),
    Episode([13], ["go"], [1200], [0.25], False),
]
HEADER, *ROWS = CLEAN.splitlines()


def frame():
    return pl.read_csv(io.StringIO(CLEAN))


def read(tmp_path, content, name="log.csv", **keywords):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(playout.read_log(tmp_path / name, **keywords))


def with_steps(*steps):
    return frame().with_columns(step=pl.Series(steps)).reverse().write_csv()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ',"two\nlines"\r').replace('"two\nlines"', "note", 1),
        CLEAN.replace(",", ";").replace("1200", "1.200").replace(".5", ",5").replace("0.", "0,"),
        CLEAN.replace(",", ";").replace(";12;", ";12,0;"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(HEADER, HEADER.upper()),
        'Plays, "March\n\n,,,,,,,\n' + CLEAN.replace("\n", "\n\n,,,,,,,\n  \n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",go,", ', "go",'),
        CLEAN.replace(",12,", ",12.0,").replace("\n2,1,", "\n2.0,1.0,"),
        CLEAN.replace("\n", ",\n").replace("truncated,", "truncated"),
        CLEAN.replace("true", "1").replace("false", "0"),
        CLEAN.replace("true", "Yes").replace("false", ""),
        CLEAN.replace("0.25", "25%").replace("1200", '"1,200.0"'),
        CLEAN.replace("0.25", "1/4").replace("0.75", '"0,75"'),
        CLEAN.replace("1200", "1\u00a0200")
        .replace("-1.5", "\u22121.5")
        .replace("12,", "\uff11\uff12,"),
        CLEAN.replace("\n2,", "\nrun-2,").replace("\n10,", "\nrun-10,"),
        "\n".join([HEADER, ROWS[1], ROWS[2], ROWS[0]]),
        frame().drop("episode").write_csv(),
        frame().drop("step", "terminated").write_csv(),
        frame()
        .with_columns(pl.col("probability").log())
        .rename({"probability": "Log Probability"})
        .write_csv(),
        with_steps(0.5, 10.0, -3.0),
        with_steps("2024-01-09 23:59:59.5", "2024-01-10", "2024-02-01T08:00"),
        with_steps(
            "2024-01-10T01:00:00+02:00", "2024-01-10T00:00:00Z", "2024-02-01 08:00:00+00:00"
        ),
        with_steps("31/01/2024 10:00", "01/02/2024 09:00", "02/02/2024 09:00"),
        with_steps("1/31/2024 9:00 AM", "1/31/2024 1:00 PM", "2/1/2024 9:00 AM"),
    ],
)
def test_a_log_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == EPISODES


def workbook(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write(0, 0, "Nothing here")
        sheet = book.add_worksheet()
        sheet.write(1, 1, "Plays")
        for number, row in zip((3, 4, 6, 7), [frame().columns, *frame().rows()], strict=True):
            sheet.write_row(number, 1, row)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("log[1].tsv", lambda path: frame().write_csv(path, separator="\t")),
        ("log.csv.gz", lambda path: path.write_bytes(gzip.compress(f"Title\n{CLEAN}".encode()))),
        ("log.parquet", lambda path: frame().write_parquet(path)),
        ("log.jsonl", lambda path: frame().write_ndjson(path)),
        (
            "log.jsonl.gz",
            lambda path: path.write_bytes(gzip.compress(frame().write_ndjson().encode())),
        ),
        ("LOG.XLSX", workbook),
    ],
)
def test_formats(tmp_path, name, write):
    write(tmp_path / name)
    assert list(playout.read_log(str(tmp_path / name))) == EPISODES
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    with pytest.raises(playout.InputError, match=r"(?i)log"):
        playout.read_log(tmp_path / name)


@pytest.mark.parametrize(
    "convert",
    [
        lambda own: own,
        lambda own: own.lazy(),
        lambda own: own.with_columns(
            pl.col("action").cast(pl.Categorical), pl.col("state").cast(pl.Float32)
        ),
        lambda own: pa.table(own.to_dict(as_series=False)),
        lambda own: pd.DataFrame(own.to_dict(as_series=False)).astype({"action": "category"}),
        lambda own: pd.DataFrame(own.to_dict(as_series=False)).set_index(["episode", "step"]),
    ],
)
def test_data_frames(convert):
    assert list(playout.read_log(convert(frame()))) == EPISODES
    assert playout.evaluate(convert(frame())).episodes == 2


def test_many_files(tmp_path):
    (tmp_path / "part-2.csv").write_text(f"{HEADER}\n{ROWS[0]}")
    frame()[1:].write_parquet(tmp_path / "part-10.parquet")
    assert list(playout.read_log(tmp_path / "part-*")) == EPISODES
    for day in (1, 2):
        (tmp_path / f"day-{day}.csv").write_text(CLEAN)
    days = playout.read_log(tmp_path / "day-?.csv")
    assert list(days) == EPISODES * 2
    assert "each file's" in days.notes[0]
    (tmp_path / "day-2.csv").write_text(CLEAN.replace("1200", "lots"))
    with pytest.raises(playout.InputError, match=r"day-2\.csv, row 4, column reward"):
        playout.read_log(tmp_path / "day-?.csv")


def test_a_policy_table_as_people_save_it_fits_a_clean_log(tmp_path):
    text = "\ufeffPlan\n\nSTATE ; Action;Probability\n12,0; go ;1\n;;\n13;go;0,25\n13.0;stop;0,75\n"
    (tmp_path / "plan.csv").write_text(text, encoding="utf-8")
    found = playout.evaluate(frame(), tmp_path / "plan.csv")
    assert (
        found.estimates
        == playout.evaluate(frame(), {12: "go", 13: {"go": 0.25, "stop": 0.75}}).estimates
    )


def test_named_columns(tmp_path):
    text = "User,Level,Mean,Offer,Spend,state\nann,1,low,7,2.5,x\nann,2,0.5,8,0,x\n"
    columns = {"episode": "user", "state": ["level", "MEAN"], "action": "Offer", "reward": "spend"}
    (episode,) = read(tmp_path, text, columns=columns)
    assert episode == Episode([(1, "low"), (2, 0.5)], [7, 8], [2.5, 0], None, True)
    found = playout.evaluate(tmp_path / "log.csv", columns=columns, out=tmp_path / "run")
    assert found.states.to_frame().columns[:2] == ["Level", "state_Mean"]
    assert playout.load(tmp_path / "run").states[1, "low"].mean == 2.5
    del columns["state"]  # The policy's table names them.
    assert (
        playout.evaluate(tmp_path / "log.csv", tmp_path / "run", columns=columns).value.mean == 2.5
    )


@pytest.mark.parametrize("state", [[[13, 2, 1], [20, 2, 0]], ["(13, 2, True)", "[20, 2, 0]"]])
def test_a_state_of_several_parts_in_one_column(state):
    log = playout.read_log(pl.DataFrame({"state": state, "action": 0, "reward": 1}), one_step=True)
    assert [episode.states for episode in log] == [[(13, 2, 1)], [(20, 2, 0)]]


def test_ends_from_a_break_in_the_next_state(tmp_path):
    text = "state,action,reward,then\n1,0,1,2.0\n2,0,1,9\n1,0,1,\n1,0,1,3\n"
    assert list(map(len, read(tmp_path, text, columns={"next_state": "then"}))) == [2, 1, 1]
    assert list(map(len, read(tmp_path, text, one_step=True))) == [1] * 4
    with pytest.raises(playout.InputError, match=r"--one-step.*--column"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.75", "-0.69"), "row 3, column probability: '-0.69' .*log_probability"),
        (CLEAN.replace("0.75", "0"), "row 3, column probability"),
        (CLEAN.replace("0.75", "3/0"), "row 3, column probability: '3/0' is not a finite"),
        (CLEAN.replace("1200", "1/2"), "row 4, column reward: '1/2' is not a finite"),
        (CLEAN.replace("0.75", "45"), "row 3, column probability: .*at most 1"),
        (CLEAN.replace("0.75", ""), "row 3, column probability: the cell is empty"),
        (CLEAN.replace("probability", "log_probability"), "row 2, column log_probability"),
        (
            "Title\n\n" + CLEAN.replace("\n10,", "\n\n10,").replace("1200", "inf"),
            "row 7, column reward",
        ),
        (CLEAN.replace("1200", "1e200"), "row 4, column reward: .*larger"),
        (CLEAN.replace("1200", '"1,200"').replace(".5", ""), "row 4, .*decimals or thousands"),
        (CLEAN.replace("1200", '"1,2"'), "row 4, .*decimal comma"),
        (CLEAN.replace("1200", "1,200"), "row 4 has more cells"),
        (CLEAN.replace(",stop", ',"stop'), "row 3 opens a quote"),
        (CLEAN.replace(",stop", ',"stop" '), "row 3 opens a quote"),
        (CLEAN.replace(",13,go", ",13,"), "row 4, column action: the cell is empty"),
        (CLEAN.replace("stop", " "), "row 3, column action: the cell is empty"),
        (CLEAN.replace("\n10,", "\n,"), "row 4, column episode"),
        (CLEAN.replace("2,1,", "2,0,"), "row 3, column step: .*row 2"),
        (CLEAN.replace("2,1,", "2,later,"), "row 3, column step"),
        (CLEAN.replace("10,0,", "2,2,"), "row 4, column episode: .*already ended"),
        (CLEAN.replace("0.75,true", "0.75,maybe"), "row 3, column terminated"),
        (CLEAN + HEADER, "row 5"),
        ("episode,state,action,reward\n1,a,0,1\n2,a,0,1\n1,a,0,1", "row 4, .*--column step"),
        (with_steps("01/02/2024", "02/01/2024", "03/03/2024"), "day or the month"),
        (
            CLEAN.replace("reward", "gain"),
            "no reward column. It has episode, .*--column reward=NAME",
        ),
        (CLEAN.replace("truncated", "Reward"), "2 columns called reward"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (HEADER, "no rows"),
        ("", "empty"),
    ],
)
def test_a_broken_log_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(playout.InputError, match=f"log.csv.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("1..2", "row 3 is not one JSON"),
        ("NaN", "row 3, column reward"),
        ("null", "row 3, column reward"),
    ],
)
def test_a_fault_in_json_lines(tmp_path, cell, message):
    with pytest.raises(playout.InputError, match=message):
        read(tmp_path, "\n" + frame().write_ndjson().replace("-1.5", cell), "log.jsonl")


def test_a_fault_far_below_the_sampled_rows(tmp_path):
    rows = [f"{n},1,0,{n}" for n in range(3000)]
    text = "\n".join(["episode,state,action,reward", *rows, "3000,x,0,"])
    assert read(tmp_path, text + "2")[-1].states == ["x"]
    with pytest.raises(playout.InputError, match="row 3002, column reward"):
        read(tmp_path, text + "two")


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        ("nowhere.csv", {}, "no file nowhere.csv"),
        (3, {}, "not a log"),
        (frame(), {"columns": {"rewards": "reward"}}, "no role 'rewards'"),
        (frame(), {"columns": {"reward": "a,b"}}, "one column"),
        (frame(), {"columns": {"state": "level"}}, "no column called level"),
    ],
)
def test_bad_arguments(source, keywords, message):
    with pytest.raises(playout.InputError, match=message):
        playout.read_log(source, **keywords)


def test_labels_that_look_like_formulas_stay_text(tmp_path):
    labels = ["=1+1", "+a", "-b", "@c", "'=d", "'e", "007", -3, "[red]$x^$\x1b"]
    steps = pl.DataFrame({"=state": list(map(str, labels)), "action": "=go", "reward": 1})
    options = {"columns": {"state": "=state"}, "one_step": True}
    found = playout.evaluate(steps, out=tmp_path, **options)
    for name in ("values.csv", "action_values.csv", "policy.csv"):
        cells = (tmp_path / name).read_text().replace("\n", ",").split(",")
        assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {"-3"}
    assert set(playout.load(tmp_path).states) == set(found.states) == set(labels)
    assert playout.evaluate(steps, tmp_path / "policy.csv", **options).value.mean == 1
    assert "[red]$x^$\\x1b" in str(found)
