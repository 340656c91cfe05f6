import subprocess
import sys

import playout


def test_every_public_name_is_found():
    assert {"evaluate", "Simulator", "InputError"} <= set(playout.__all__) <= set(dir(playout))
    assert all(getattr(playout, name).__name__ == name for name in playout.__all__)


def test_the_command_line_starts_without_the_heavy_libraries():
    script = "import sys, playout.cli.commands; assert not {'numba', 'polars'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
