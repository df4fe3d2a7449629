"""Folder contents without the litter that file managers leave."""

from collections.abc import Collection
from pathlib import Path


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [path for path in _entries(folder) if path.suffix.lower() in suffixes and not path.is_dir()]


def list_folders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir()]


def find_folder(parent: Path, *names: str) -> Path | None:
    """The first subfolder that has one of the lower-case `names`, in any case."""
    folders = {folder.name.lower(): folder for folder in list_folders(parent)}
    return next((folders[name] for name in names if name in folders), None)
