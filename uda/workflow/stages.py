"""Stages: folders that are reused only while their settings and data are the same."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from uda.console import say
from uda.engine.processes import on_first
from uda.engine.trainer import CHECKPOINT
from uda.io.atomic import write_json
from uda.io.reading import read_json

RECORD = "stage.json"


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def read_record(folder: Path) -> dict:
    return read_json(folder / RECORD) if (folder / RECORD).exists() else {}


@dataclass(frozen=True)
class Stages:
    root: Path
    shared: Path | None = None  # where the runs of a study keep the stages that they have in common

    def run(self, name: str, key: str, work: Callable[[Path], dict], shareable: bool = True) -> dict:
        """Fill the folder `name` by `work`, unless it is finished under this key. Returns what `work` did."""
        folder = self.root / name
        if self.shared is None or not shareable or on_first(lambda: _is_finished(folder, key)):
            return _run_in(folder, key, work)
        common = self.shared / f"{name}-{key}"
        common.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(common.with_suffix(".lock"))
        on_first(lambda: bool(lock.acquire()))
        try:
            result = _run_in(common, key, work)
        finally:
            lock.release()
        on_first(lambda: _link_copy(common, folder))
        return result


def _is_finished(folder: Path, key: str) -> bool:
    record = read_record(folder)
    return record.get("key") == key and "result" in record


def _run_in(folder: Path, key: str, work: Callable[[Path], dict]) -> dict:
    record = on_first(lambda: _open(folder, key))
    if "result" in record:
        say(f"Reusing {folder}")
        return record["result"]
    result = work(folder)
    on_first(lambda: _close(folder, key, result))
    return result


def _open(folder: Path, key: str) -> dict:
    record = read_record(folder)
    if record.get("key") == key:
        return record
    if record:
        say(f"The settings or data of {folder} have changed, so it is made again.")
        write_json(folder / RECORD, {"key": None})
        for path in folder.iterdir():
            if path.name != RECORD:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    write_json(folder / RECORD, {"key": key})
    return {}


def _close(folder: Path, key: str, result: dict) -> None:
    write_json(folder / RECORD, {"key": key, "result": result})
    (folder / CHECKPOINT).unlink(missing_ok=True)


def _link_copy(source: Path, folder: Path) -> None:
    """Hard links cost no space, and leave each run folder whole by itself."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, copy_function=os.link, ignore=shutil.ignore_patterns(RECORD))
    write_json(folder / RECORD, read_record(source))
