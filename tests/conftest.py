"""Every run compiles afresh, with Numba's bounds checks on, and draws the same examples."""

import atexit
import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import settings

if "PLAYOUT_TEST_CACHE" not in os.environ:  # Workers inherit the folder, and share the compiling.
    os.environ["PLAYOUT_TEST_CACHE"] = tempfile.mkdtemp(prefix="playout-numba-")
    atexit.register(shutil.rmtree, os.environ["PLAYOUT_TEST_CACHE"], ignore_errors=True)
os.environ["NUMBA_CACHE_DIR"] = os.environ["XDG_CACHE_HOME"] = os.environ["PLAYOUT_TEST_CACHE"]
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Idle threads would spin on the other worker's core.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

gc.set_threshold(10_000, 10, 50)  # Numba keeps millions of objects, which are slow to go through.


@pytest.fixture
def no_drawings(monkeypatch):
    """Results are saved without their pictures and report, which take most of a second."""
    monkeypatch.setattr("playout.api.result.Result.drawings", lambda _: {})
