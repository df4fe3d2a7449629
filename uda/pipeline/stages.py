"""Stages: folders that are reused only while their settings and data are the same."""

import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from uda.console import say
from uda.engine.processes import on_first
from uda.engine.trainer import CHECKPOINT
from uda.io.atomic import write_json
from uda.io.reading import read_json
from uda.pipeline.keys import Key

RECORD = "stage.json"
SUPERSEDED = "superseded"


def read_record(folder: Path) -> dict:
    return read_json(folder / RECORD) if (folder / RECORD).exists() else {}


@dataclass(frozen=True)
class Stages:
    root: Path
    shared: Path | None = None  # where the runs of a study keep the stages that they have in common

    def run(self, name: str, key: Key, work: Callable[[Path], dict], shareable: bool = True) -> dict:
        """Fill the folder `name` by `work`, unless it is finished under this key. Returns what `work` did."""
        folder = self.root / name
        if self.shared is None or not shareable or on_first(lambda: is_finished(folder, key)):
            return _run_in(folder, key, work)
        common = _kept_in(self.shared, name, key)
        common.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(common.with_suffix(".lock"))
        on_first(lambda: bool(lock.acquire()))
        try:
            result = _run_in(common, key, work)
        finally:
            lock.release()
        on_first(lambda: _link_copy(common, folder))
        return result


def is_finished(folder: Path, key: Key) -> bool:
    record = read_record(folder)
    return record.get("key") in key and "result" in record


def _kept_in(parent: Path, name: str, key: Key) -> Path:
    places = [parent / f"{name}-{each}" for each in key]
    return next(filter(Path.exists, places), places[0])


def _run_in(folder: Path, key: Key, work: Callable[[Path], dict]) -> dict:
    record = on_first(lambda: _open(folder, key))
    if "result" in record:
        say(f"Reusing {folder}")
        return record["result"]
    result = work(folder)
    on_first(lambda: _close(folder, key, result))
    return result


def _open(folder: Path, key: Key) -> dict:
    if read_record(folder).get("key") not in key:
        if _set_aside(folder):
            say(f"{folder} was made with other settings or data. It is kept in {SUPERSEDED}/ and made anew.")
        earlier = _kept_in(folder.parent / SUPERSEDED, folder.name, key)
        if earlier.exists():
            earlier.rename(folder)
        else:
            write_json(folder / RECORD, {"key": key[0]})
    return read_record(folder)


def _set_aside(folder: Path) -> bool:
    """A mistyped flag must not cost hours of training, so nothing is deleted."""
    if not folder.exists():
        return False
    if all(path.name.startswith(".") for path in folder.iterdir()):
        shutil.rmtree(folder)
        return False
    aside = folder.parent / SUPERSEDED / f"{folder.name}-{read_record(folder).get('key', time.time_ns())}"
    shutil.rmtree(aside, ignore_errors=True)
    aside.parent.mkdir(exist_ok=True)
    folder.rename(aside)
    return True


def _close(folder: Path, key: Key, result: dict) -> None:
    write_json(folder / RECORD, {"key": key[0], "result": result})
    (folder / CHECKPOINT).unlink(missing_ok=True)


def _link_copy(source: Path, folder: Path) -> None:
    """Hard links cost no space, and leave each run folder whole by itself."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, copy_function=os.link, ignore=shutil.ignore_patterns(RECORD))
    write_json(folder / RECORD, read_record(source))
