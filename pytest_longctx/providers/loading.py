"""Imports a user's function by module name or file path."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_longctx.core.digest import digest
from pytest_longctx.core.errors import LongctxError, suggest


def load_function(reference: str, root: Path) -> Callable[..., Any]:
    """The callable that `MODULE:FUNCTION` or `FILE.py:FUNCTION` names, starting from the root."""
    source, _, name = reference.rpartition(":")
    if not (source and name):
        raise LongctxError("write python:MODULE:FUNCTION or python:FILE.py:FUNCTION")
    _allow_imports(root)
    module = _from_file(root / source) if source.endswith(".py") else import_module(source)
    try:
        function: Callable[..., Any] = attrgetter(name)(module)
    except AttributeError:
        names = [key for key, value in vars(module).items() if callable(value)]
        raise LongctxError(f"{source} has no `{name}`; {suggest(name, names)}") from None
    if not callable(function):
        raise LongctxError(f"`{name}` is a {type(function).__name__}, not a function")
    return function


def _allow_imports(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _from_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise LongctxError(f"there is no file {path}")
    name = f"{path.stem}_{digest(str(path.resolve()))}"
    _allow_imports(path.parent)
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
