"""On the first run, a second process compiles the kernels that the command will need last."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import playout


@contextlib.contextmanager
def compiling_beside(learns: bool) -> Iterator[None]:
    """Start that process if a kernel proves to be missing, and end it with the command."""
    from playout.core.jit import before_compiling

    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        command = [sys.executable, "-P", "-m", __name__, *(["learn"] if learns else [])]
        with contextlib.suppress(OSError):
            quiet = subprocess.DEVNULL
            started.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))

    before_compiling.append(start)
    try:
        yield
    finally:
        before_compiling.clear()
        for process in started:
            process.kill()
            process.wait()


if __name__ == "__main__":
    # A tiny run that samples in Python needs only the kernels that come after the sampler's.
    tiny: dict[str, Any] = {"engine": "gymnasium", "episodes": 100, "horizon": 5, "workers": 1}
    task = playout.from_arrays([[[0.5, 0.5]] * 2] * 2, [[0, 1], [1, 0]])
    if "learn" in sys.argv:
        playout.learn(task, **tiny)
    playout.evaluate(task, "random", **tiny)
    import matplotlib.font_manager  # noqa: F401  Its first import lists the fonts.
