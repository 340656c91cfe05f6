"""Imports point one way, in the order that the architecture page gives."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "playout"


def test_each_package_imports_only_from_those_above_it():
    order = re.findall(
        r"^\| `(\w+)` \|", (ROOT / "docs" / "architecture.md").read_text("utf-8"), re.M
    )
    assert set(order) == {path.parent.name for path in SOURCE.glob("*/__init__.py")}
    backwards = []
    for place, package in enumerate(order):
        for path in (SOURCE / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    for top, *rest in (f"{prefix}{name.name}".split(".") for name in node.names):
                        # The top-level package stands for the verbs.
                        target = rest[0] if rest and rest[0] in order else "api"
                        if top == "playout" and order.index(target) > place:
                            backwards.append(f"{path.relative_to(SOURCE)} imports {target}")
    assert not backwards
