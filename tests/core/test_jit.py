import os
import shutil
import subprocess
import sys
from pathlib import Path

import playout

PROGRAM = """
import importlib, pkgutil, numpy as np, playout
for module in pkgutil.walk_packages(playout.__path__, "playout."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
from playout.core.alias import alias_slots
alias_slots(np.array([0, 2]), np.array([0.5, 0.5]))
print(playout.__file__, alias_slots.stats.cache_path)
"""


def test_kernels_need_no_folder_for_their_cache(tmp_path):
    """A file stands where each folder would go, which stops even the superuser."""
    package = tmp_path / "playout"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(playout.__file__).parent, package, ignore=ignored)
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    homes = dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"), f"{package}/__pycache__")
    ran = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=os.environ | homes | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert ran.stdout.split() == [str(package / "__init__.py"), "None"], ran.stderr


def test_a_cached_kernel_notices_an_edit_to_a_helper_in_another_file(tmp_path):
    head = "from playout.core.jit import njit\n"
    kernel = "from helper import fee\n@njit(cache=True)\ndef pay(): return fee()\nprint(pay())"
    (tmp_path / "kernel.py").write_text(head + kernel)
    for fee in ("1", "22"):
        (tmp_path / "helper.py").write_text(f"{head}@njit(cache=True)\ndef fee(): return {fee}")
        printed = subprocess.check_output([sys.executable, tmp_path / "kernel.py"], text=True)
        assert printed.strip() == fee
