"""Folder contents without the litter that file managers leave."""

from collections.abc import Collection
from pathlib import Path

LITTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "$recycle.bin")


def entries(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if not path.name.startswith(".") and path.name.lower() not in LITTER
    )


def is_folder(path: Path) -> bool:
    """A Zarr store is one image."""
    return path.suffix.lower() != ".zarr" and path.is_dir()


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in suffixes and not is_folder(path)]


def list_folders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if is_folder(path)]


def find_folder(parent: Path, *names: str) -> Path | None:
    """The first subfolder that has one of the lower-case `names`, in any case."""
    folders = {folder.name.lower(): folder for folder in list_folders(parent)}
    return next((folders[name] for name in names if name in folders), None)
