"""Result folders of release 0.3.0 whose policies are no tables open whole, and act as they did."""

import json
from pathlib import Path

import pytest
from toys import z_bound

import playout
from playout.results.formats import to_files

FOLDERS, PROBLEMS = (
    Path(__file__).parents[1] / p for p in ("results/release-0.3.0", "run/format-2")
)


@pytest.mark.parametrize("name", ["network", "tree", "fitted", "tuned"])
def test_a_folder_opens_whole(name):
    loaded, stored = playout.load(FOLDERS / name), {}
    for path in (FOLDERS / name).iterdir():
        stored[path.name] = path.read_bytes()
    written, record = to_files(loaded), json.loads(stored.pop("result.json"))
    assert {name: written[name] for name in stored} == stored
    again = json.loads(written["result.json"])
    assert {key for key in record if record[key] != again[key]} <= {"digest", "digests"}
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
