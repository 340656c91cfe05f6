"""Writing a policy as a Python file that needs only NumPy: `exported.py`, and the policy's data."""

import inspect
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playout.core.bins import bin_numbers
from playout.core.errors import InputError, describe
from playout.core.labels import key_name, unwrapped
from playout.core.spaces import in_order, member_named, nested, numbers_in
from playout.files.writing import atomic_write
from playout.policies import exported

_COPIED: list[Any] = [bin_numbers, numbers_in, nested, in_order, member_named, unwrapped, key_name]
_IMPORTS = (
    "import dataclasses\nimport itertools\nimport json\n"
    "from bisect import bisect_right\nfrom enum import Enum\n"
)
"""What the data and the copied functions need."""


def write_export(path: Path, data: Mapping[str, Any], overwrite: bool) -> None:
    """The functions that `exported.py` imports from Playout are copied in."""
    code = re.sub(r"(from playout.*\n)+", _IMPORTS, inspect.getsource(exported))
    functions = map(inspect.getsource, _COPIED)
    # Users' words are only ever inside JSON, and that inside Python's own quoting.
    entries = "".join(
        f"POLICY[{key!r}] = json.loads({json.dumps(value, default=_listed)!r})\n"
        for key, value in data.items()
    )
    try:
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
        with atomic_write(path) as temporary:
            temporary.write_text("\n\n".join([code, *functions, entries]), "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path} ({describe(error)}). Choose another.") from error


def _listed(array: Any) -> Any:
    return array.tolist()
