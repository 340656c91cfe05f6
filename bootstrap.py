"""Set up .venv with the tested versions, if that has not been done, and run something in it.

python bootstrap.py playout ARGUMENTS...     the command line
python bootstrap.py test [ARGUMENTS...]      the tests, in two processes; or pytest with these
python bootstrap.py slow                     the tests that are marked as slow
python bootstrap.py study                    the longest statistical tests, which CI leaves out
python bootstrap.py lint                     Ruff and mypy
python bootstrap.py browser                  the report in headless Chromium and Firefox
python bootstrap.py networks                 real Stable-Baselines3 models; it installs PyTorch
python bootstrap.py benchmark NAME           benchmarks/NAME.py; docs/benchmarks.md lists them
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TWO_PROCESSES = ["-n", "2", "--dist", "worksteal"]


def install(extra=None):
    """Install the project, and an extra if named, unless the same has been installed before."""
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest = hashlib.sha256(recipe + bytes(ROOT)).hexdigest()
    stamp = HOME / f"installed-{extra or 'base'}"
    if stamp.exists() and stamp.read_text() == digest:
        return True
    print(f"Installing into {HOME} ...", file=sys.stderr)
    if not PYTHON.exists() or subprocess.run(pip("--version"), capture_output=True).returncode:
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    command = pip("install", "-q", "-c", "constraints.txt", "-e", f".[{extra}]" if extra else ".")
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode:
        return False
    stamp.write_text(digest)
    return True


def pip(*arguments):
    return [PYTHON, "-m", "pip", "--disable-pip-version-check", *arguments]


def run(extra, *commands, cwd=ROOT):
    if not install(extra):
        sys.exit("The installation failed; pip's message is above.")
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the command's to handle.
    for command in commands:
        status = subprocess.run([PYTHON, *command], cwd=cwd).returncode
        if status:
            sys.exit(status)


def main(task="", *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036 (this file runs before any version is checked)
        sys.exit(f"Playout needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if task == "playout":
        run(None, ["-m", "playout", *arguments], cwd=None)
    elif task == "test":
        run(
            "test",
            ["-m", "pytest", *(arguments or [*TWO_PROCESSES, "-m", "not slow and not study"])],
        )
    elif task in ("slow", "study"):
        run("test", ["-m", "pytest", *TWO_PROCESSES, "-m", task])
    elif task == "lint":
        run("lint", ["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"])
    elif task == "browser":
        run("browser", ["-m", "pytest", "tests/browser/test_report_page.py", *arguments])
    elif task == "networks":
        run("networks", ["-m", "pytest", "tests/networks/test_stable_baselines.py"])
    elif task == "benchmark" and arguments:
        if arguments[0] == "speed" and not install("benchmark"):
            print("Going on without envpool and JAX.", file=sys.stderr)
        extras = {
            "games": "games",
            "gradient": "networks,robots",
            "networks": "networks",
            "search_peers": "networks",
            "covariate_intervals": "causal",
        }
        run(extras.get(arguments[0], "cluster"), [f"benchmarks/{arguments[0]}.py", *arguments[1:]])
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
