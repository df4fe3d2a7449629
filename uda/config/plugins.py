"""Methods from outside the package. A flag or a study names their modules; no config or model file can."""

import importlib
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from uda.defaults import DEFAULTS
from uda.errors import UserError


def add_settings(section: str, defaults: Mapping[str, Any]) -> None:
    """Give configs a section of your own. Its keys are set, checked for their type, and stored like any other."""
    if DEFAULTS.setdefault(section, dict(defaults)) != dict(defaults):
        raise UserError(f"Configs already have a section {section}. Choose another name.")


def import_modules(names: Iterable[str | Path], folder: Path = Path()) -> list[str]:
    """Each is a `.py` file or a module's name, looked for in `folder` too. Returns what --import would take."""
    found = []
    for name in map(str, names):
        file = folder / (name if name.endswith(".py") else f"{name}.py")
        place, module = (file.parent, file.stem) if file.is_file() else (folder, name)
        sys.path += {str(place.absolute())} - set(sys.path)
        try:
            origin = importlib.import_module(module).__file__
        except ModuleNotFoundError as error:
            raise UserError(f"Cannot import {name}: {error}.") from error
        if file.is_file() and not file.samefile(origin or folder):
            raise UserError(f"Cannot import {name}: another module has that name. Rename it.")
        found.append(str(file.absolute()) if file.is_file() else name)
    return found
