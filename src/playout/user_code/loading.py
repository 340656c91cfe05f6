"""Finding the object that `file.py:name` or `module:name` names."""

import ast
import contextlib
import hashlib
import importlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from playout.core.errors import InputError, describe

FILE_MODULE = "_playout_"
"""How the name of a module that was made from a file begins."""


def load_module(where: str) -> ModuleType:
    """Run a Python file afresh, or import a module, which may be in the current folder."""
    is_file = where.lower().endswith(".py")
    path = Path(where).expanduser().resolve() if is_file else Path.cwd() / where
    if is_file and not path.is_file():
        raise InputError(f"There is no file {where}. Check the path.")
    if is_file and getattr(shared := sys.modules.get(path.stem), "__name__", "") == _name(path):
        return shared  # type: ignore[return-value]
    try:
        with _importable(path.parent):
            return _run_file(path) if is_file else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise InputError(f"Loading {where} failed with {describe(error)}.") from error


def loaded_file(file: str) -> ModuleType:
    """Give the module that a file last made, and run the file only if there is none."""
    return sys.modules.get(_name(Path(file).resolve())) or load_module(file)


@contextlib.contextmanager
def sharing(classes: Iterable[type]) -> Iterator[None]:
    """Meanwhile, to name or import a file that made one of these does not run it again."""
    files = [
        sys.modules[one.__module__] for one in classes if one.__module__.startswith(FILE_MODULE)
    ]
    shared = {Path(str(module.__file__)).stem: module for module in files}
    before = {name: sys.modules.get(name) for name in shared.keys() - sys.stdlib_module_names}
    sys.modules.update({name: shared[name] for name in before})
    try:
        yield
    finally:
        for name, module in before.items():
            del sys.modules[name]
            sys.modules.update({name: module} if module else {})


def attribute(module: ModuleType, where: str, name: str) -> Any:
    """Give `module.name`, where `name` may have dots."""
    found: Any = module
    try:
        for part in name.split("."):
            found = getattr(found, part)
    except AttributeError:
        own = [
            key
            for key, value in vars(module).items()
            if not key.startswith("_") and getattr(value, "__module__", None) == module.__name__
        ]
        hint = f" It defines {', '.join(own[:10])}." if own else ""
        raise InputError(f"{where} has nothing called {name!r}.{hint}") from None
    return found


def file_digest(given: Any) -> str | None:
    """For `file.py:name`, digest that file and the files beside it that it imports.

    Unlike a fingerprint of the objects, this is the same whatever the code computes as it loads.
    """
    where = given.rpartition(":")[0] if isinstance(given, str) else ""
    if not where.lower().endswith(".py") or not (first := Path(where).expanduser()).is_file():
        return None
    digest, files = hashlib.sha256(), [first]
    for path in files:
        tree = ast.parse(path.read_bytes())
        digest.update(ast.unparse(tree).encode(errors="replace"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = getattr(node, "module", None) or ""
                home = path.parent if getattr(node, "level", 0) else first.parent
                for name in (package, *(f"{package}.{alias.name}" for alias in node.names)):
                    stem = home.joinpath(*name.split("."))
                    others = (Path(f"{stem}.py"), stem / "__init__.py") if name else ()
                    files += [one for one in others if one.is_file() and one not in files]
    return digest.hexdigest()[:16]


def name_of(thing: object) -> str:
    """Name a function or object in words that are the same on every run."""
    return str(getattr(thing, "__qualname__", type(thing).__name__)).rpartition("<locals>.")[2]


def _name(path: Path) -> str:
    # The name is its own, so that a user's `random.py` hides nothing. Dataclasses look it up.
    return f"{FILE_MODULE}{hashlib.sha256(bytes(path)).hexdigest()[:12]}"


def _run_file(path: Path) -> ModuleType:
    module = ModuleType(_name(path))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


@contextlib.contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """Let the code import its neighbours: first while it loads, and last from then on."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
