"""Result folders of earlier releases open whole, and their policies act as they did."""

import functools
import json
import operator
import re
import shutil
from pathlib import Path

import pytest
from toys import z_bound

import playout
from playout.results.formats import to_files

FOLDERS, PROBLEMS = (
    Path(__file__).parents[1] / p for p in ("results/release-0.3.0", "run/format-2")
)


def holds(new, old):
    """Say whether a record has all that an older one had. It may have further keys."""
    if not isinstance(old, dict):
        return new == old
    return all(key in new and holds(new[key], value) for key, value in old.items())


@pytest.mark.parametrize(
    "folder",
    [*sorted(FOLDERS.with_name("format-1").iterdir()), *sorted(FOLDERS.iterdir())],
    ids=lambda folder: folder.name,
)
def test_a_folder_opens_whole(folder):
    loaded, stored = playout.load(folder), {one.name: one.read_bytes() for one in folder.iterdir()}
    written, record = to_files(loaded), json.loads(stored.pop("result.json"))
    if "network" in record["policy"]:  # Its table was only a header, and is no longer written.
        assert stored.pop("policy.csv").count(b"\n") == 1
        del record["digests"]["policy.csv"]
    elif b"action_name" not in stored["policy.csv"]:
        policy = written["policy.csv"]
        written["policy.csv"] = re.sub(rb",(action_name|stick|hit)\n", b"\n", policy)
    assert {name: written[name] for name in stored} == stored
    record.pop("digest", None)
    assert holds(json.loads(written["result.json"]), record)
    assert loaded.codes == []
    assert f"playout {record['verb']} ".encode() in loaded.drawings()["report.html"]


@pytest.mark.parametrize(("name", "source"), [("network", "offers"), ("tuned", "ladder")])
def test_its_policy_earns_what_it_did(name, source, monkeypatch):
    monkeypatch.chdir(PROBLEMS)
    before = playout.load(FOLDERS / name).value
    now = playout.evaluate(f"problems.py:{source}", FOLDERS / name, seed=0).value
    assert abs(now.mean - before.mean) < z_bound() * (before.stderr + now.stderr)


def test_rules_from_a_log_choose_as_they_did():
    tree, fitted = (playout.load(FOLDERS / name).policy for name in ("tree", "fitted"))
    assert [tree(state) for state in ((0.9, 0.5), (0.1, 0.5))] == ["mail", "none"]
    assert [fitted(state) for state in ((0.3, 0.1), (0.7, 0.9))] == ["mail", "none"]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("network", ["network", "centre"]),
        ("network", ["network", "first"]),
        ("network", ["observations", "low"]),
        ("tree", ["rules", "rules"]),
        ("fitted", ["rules", "rules", 0, "outputs", 0, "coefficients"]),
        ("tuned", ["reference", "name"]),
    ],
)
@pytest.mark.parametrize("damage", [[0.5] * 7, None])
def test_a_damaged_policy_is_refused(tmp_path, name, keys, damage):
    shutil.copytree(FOLDERS / name, tmp_path, dirs_exist_ok=True)
    record = json.loads((tmp_path / "result.json").read_text())
    functools.reduce(operator.getitem, keys[:-1], record["policy"])[keys[-1]] = damage
    (tmp_path / "result.json").write_text(json.dumps(record))
    with pytest.raises(playout.InputError, match=r"result\.json has been changed"):
        playout.load(tmp_path)
