import csv
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from toys import log_of

import playout
from playout.results.folder import write_file
from playout.results.formats import TABLES, to_files

TEXT_LOG = log_of(*[[("=a", "x", n % 3), ("2.5", "yz"[n % 2], 1)] for n in range(40)])
RUNS = {
    "evaluate": lambda: playout.evaluate("Blackjack-v1", "random", episodes=500, seed=0),
    "learn": lambda: playout.learn("FrozenLake-v1", "off-policy", episodes=300, seed=0),
    "solve": lambda: playout.solve("Taxi-v4", set={"is_rainy": True}),
    "log": lambda: playout.evaluate(TEXT_LOG, {"=a": "x", 2.5: "z"}),
    "learned from a log": lambda: playout.learn(TEXT_LOG, seed=0),
    "unanswerable": lambda: playout.evaluate("CliffWalking-v1", lambda _: 0, seed=0),
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def result():
    return RUNS["learn"]()


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_saved_result_comes_back_whole(run, tmp_path):
    found = run()
    found.save(tmp_path / "deep" / "[run]*")
    loaded = playout.load(tmp_path / "deep" / "[run]*")
    assert to_files(loaded) == to_files(found)
    assert (loaded.value, dict(loaded.states)) == (found.value, dict(found.states))
    assert str(loaded) == str(found)


def test_the_files(tmp_path):
    RUNS["evaluate"]().save(tmp_path)
    names = {"result.json", "values.csv", "action_values.csv", "policy.csv", "values.png"}
    assert set(contents(tmp_path)) == names | {
        "report.html",
        "policy.png",
        "convergence.png",
        "distribution.csv",
        "distribution.png",
    }
    record = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    expected = {"format": 1, "episodes": 500, "seed": 0, "horizon": None, "engine": "table"}
    assert expected.items() <= record.items()
    assert list(record["value"]) == ["mean", "stderr", "low", "high"]
    assert "gymnasium" in record["versions"]
    rows = list(csv.DictReader((tmp_path / "values.csv").read_text().splitlines()))
    assert ",".join(rows[0]) == "player,dealer,ace,mean,stderr,low,high,visits"
    assert {(row["stderr"], row["low"]) for row in rows if row["visits"] == "1"} == {("", "")}


def test_the_record_repeats_the_run(result):
    record = json.loads(result.to_json())
    keywords = {key: record[key] for key in ("seed", "discount", "horizon", "engine")}
    keywords["episodes"] = record["budget"]
    again = playout.learn(
        record["source"], record["method"], set=record["options"], **keywords, **record["settings"]
    )
    again.diagnostics["plan"] = result.diagnostics["plan"]  # It says which options were given.
    assert to_files(replace(again, inputs=result.inputs)) == to_files(result)


@pytest.mark.parametrize(("name", "what"), [("result.json", "earlier result"), (".notes", "other")])
def test_a_folder_with_files_is_left_alone(result, tmp_path, name, what):
    (tmp_path / name).write_text("mine")
    with pytest.raises(playout.InputError, match=f"{what}.*--overwrite"):
        result.save(tmp_path)
    with pytest.raises(playout.InputError, match="--overwrite"):
        playout.evaluate(pytest.fail, "random", out=tmp_path)  # Refused before the run.
    with pytest.raises(playout.InputError, match="is a file"):
        result.save(tmp_path / name / "run", overwrite=True)
    assert contents(tmp_path) == {name: b"mine"}


def test_a_page_is_not_written_below_a_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(playout.InputError, match="a file has the name of a folder"):
        write_file(tmp_path / "notes" / "page.html", b"", overwrite=True)
    assert contents(tmp_path) == {"notes": b"mine"}


def test_overwriting_replaces_the_result_and_keeps_the_rest(result, tmp_path):
    playout.compare("Blackjack-v1", ["stick:17", "random"], episodes=100, out=tmp_path)
    assert "comparison.png" in contents(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    result.save(tmp_path, overwrite=True)
    assert playout.load(tmp_path).value == result.value
    assert contents(tmp_path)["notes.txt"] == b"mine"
    assert "comparison.png" not in contents(tmp_path)


def test_a_full_disk_leaves_the_earlier_result(result, tmp_path, monkeypatch):
    playout.solve("FrozenLake-v1", out=tmp_path)
    before, room = contents(tmp_path), iter([True, True, False])

    def fsync(_):
        if not next(room):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(playout.InputError, match="No space left"):
        result.save(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("result.json", None, "not a result folder"),
        ("values.csv", None, "damaged"),
        ("result.json", lambda text: text[:50], "damaged"),
        ("result.json", lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade"),
        ("action_values.csv", lambda text: text[: text.index("\n") + 1], "has 0 of"),
        ("values.csv", lambda text: text.replace(",", ";"), "damaged"),
        ("policy.csv", lambda text: text[: text.rindex("\n14,") + 1], "10 of 11 states"),
        *[(name, lambda text: text[:-2], f"{name} .*cut short") for name in TABLES],
        ("result.json", lambda text: "[]", "result.json has been changed"),
    ],
)
def test_damage_is_noticed(tmp_path, name, change, message):
    shutil.copytree(Path(__file__).parent / "format-1" / "learned", tmp_path, dirs_exist_ok=True)
    if change:
        (tmp_path / name).write_text(change((tmp_path / name).read_text()))
    else:
        (tmp_path / name).unlink()
    with pytest.raises(playout.InputError, match=message):
        playout.load(tmp_path)


@pytest.mark.parametrize("name", TABLES)
def test_an_edited_table_is_named_but_other_line_ends_are_no_damage(result, tmp_path, name):
    for file, content in to_files(result).items():
        (tmp_path / file).write_bytes(content.replace(b"\n", b"\r\n"))
    assert to_files(playout.load(tmp_path)) == to_files(result)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace("\n14,", "\n15,"))
    with pytest.raises(playout.InputError, match=f"{name} has been changed"):
        playout.load(tmp_path)


def test_any_key_of_the_wrong_type_is_named(result, tmp_path):
    for file, content in to_files(result).items():
        (tmp_path / file).write_bytes(content)
    record = json.loads(result.to_json())
    changes = [{key: 7 if isinstance(v, str | list | dict) else [7]} for key, v in record.items()]
    for key in ("value", "policy", "rows", "state_space"):
        changes += [{key: record[key] | {inner: "seven"}} for inner in record[key]]
    for change in changes:
        (tmp_path / "result.json").write_text(json.dumps(record | change))
        with pytest.raises(playout.InputError, match=r"result\.json has been changed"):
            playout.load(tmp_path)


def test_a_policy_is_written_the_same_in_blocks(monkeypatch):
    found = playout.evaluate(TEXT_LOG, "random")
    whole = to_files(found)
    monkeypatch.setattr("playout.policies.table.CELLS_AT_ONCE", 1)
    assert to_files(found) == whole


def test_a_policy_keeps_its_clock(tmp_path):
    found = playout.solve("Blackjack-v1", horizon=2, clock=True, out=tmp_path)
    policy = playout.load(tmp_path).policy
    assert policy.state_space == replace(found.policy.state_space, form=policy.state_space.form)
    assert policy(((20, 10, 0), 0)) == policy((20, 10, 0, 0)) == 0
