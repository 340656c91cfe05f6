"""Compiled code on disk: it is used again, and never after an edit."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import playout
from playout.simulators import cache, compiling

TEXT = """
import enum, dataclasses, numba, numpy as np, playout, pricing
Grade = enum.Enum("Grade", "LOW HIGH")
FEES, TAXES = np.array([1.0, 2.0]), {"town": 0.5}

@dataclasses.dataclass
class Shop:
    stock: int = 4
    def worth(self): return 1000 * self.stock

def less(a, b): return a - b

@numba.njit(fastmath=False)
def bonus(): return 7

def step(shop, grade, rng):
    own = less(a=3, b=1) + FEES[1] + TAXES["town"] + bonus() + shop.worth()
    return shop, own + pricing.price() + 100 * (grade is Grade.LOW), True

shop = playout.Simulator(lambda rng: Shop(), step, Grade)
"""
PRICING = "A, B, C = 10, 10, 20\ndef price(): return A + B + 3 * C"
EDITS = {
    '"LOW HIGH"': '"HIGH LOW"',
    "2.0]": "3.0]",
    "0.5}": "1.5}",
    "int = 4": "int = 5",
    "return 1000": "return 1001",
    "less(a, b): return a - b": "less(b, a): return b - a",  # The bytecode is the same.
    "return 7": "return 8",
    "10, 10, 20": "10, 20, 20",  # In an installed package.
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Gives the cache's folder, and keeps the loop's own code, which is slow to compile."""
    game = playout.Simulator(lambda r: 0, lambda s, a, r: (0, 0, True), 1)
    playout.evaluate(game, "random", episodes=2)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site-packages"), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "site-packages").mkdir()
    yield tmp_path / "cache" / "playout" / "compiled"
    sys.modules.pop("pricing", None)


def value_in_a_new_process(folder, *edits):
    """Nothing that is kept in memory may answer."""
    home = folder.parents[2]
    for name, text in (("shop.py", TEXT), ("site-packages/pricing.py", PRICING)):
        for old in edits:
            text = text.replace(old, EDITS[old])
        (home / name).write_text(text)
    sys.modules.pop("pricing", None)
    compiling._made.clear()
    task = {"episodes": 2, "engine": "compiled"}
    return playout.evaluate(f"{home}/shop.py:shop", lambda shop: 0, **task).value.mean


def test_code_is_compiled_once_and_again_after_any_edit(folder, monkeypatch):
    def values():
        return value_in_a_new_process(folder), value_in_a_new_process(folder, *EDITS)

    assert values() == (4191.5, 5105.5)
    monkeypatch.setattr(compiling, "_revised", None)  # From now on, compiling fails.
    assert values() == (4191.5, 5105.5)
    for edit in EDITS:
        with pytest.raises(playout.InputError, match="Numba cannot compile"):
            value_in_a_new_process(folder, edit)


def test_a_damaged_entry_is_compiled_again(folder):
    first = value_in_a_new_process(folder)
    for entry in folder.iterdir():
        content = bytearray(entry.read_bytes())
        content[len(content) // 2] ^= 1
        entry.write_bytes(content)
    assert value_in_a_new_process(folder) == first


def test_the_entries_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3900)
    for age, key in enumerate("abc"):
        cache.write(key, bytes(1000), key)
        os.utime(cache._path(key), (age, age))
    assert cache.read("a") == (bytes(1000), "a")
    cache.write("d", bytes(1000), None)
    assert [cache.read(key) is None for key in "abcd"] == [False, True, False, False]


@pytest.mark.skipif(os.name != "posix", reason="It needs Unix's permissions.")
def test_a_folder_that_others_can_write_to_is_not_used(folder):
    cache.write("key", b"code", None)
    assert cache.read("key")
    Path(folder).chmod(0o777)
    assert cache.read("key") is None


def test_code_that_points_into_memory_is_not_stored(folder):
    prizes = np.arange(200_000.0)
    game = playout.Simulator(lambda rng: 0, lambda s, a, rng: (s, prizes[-1], True), 1, 1)
    assert playout.evaluate(game, "random", episodes=2, engine="compiled").value.mean == 199_999
    assert not list(folder.iterdir())
