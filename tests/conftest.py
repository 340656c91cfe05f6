"""Every run compiles afresh, with Numba's bounds checks on, and draws the same examples."""

import atexit
import os
import shutil
import tempfile

from hypothesis import settings

if "PLAYOUT_TEST_CACHE" not in os.environ:  # Workers inherit the folder, and share the compiling.
    os.environ["PLAYOUT_TEST_CACHE"] = tempfile.mkdtemp(prefix="playout-numba-")
    atexit.register(shutil.rmtree, os.environ["PLAYOUT_TEST_CACHE"], ignore_errors=True)
os.environ["NUMBA_CACHE_DIR"] = os.environ["XDG_CACHE_HOME"] = os.environ["PLAYOUT_TEST_CACHE"]
os.environ["NUMBA_BOUNDSCHECK"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
