"""The inputs of a results folder that have failed, or still wait for their turn."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypedDict

from uda.imaging.readers import locate
from uda.io.atomic import write_json
from uda.provenance.records import RECORDS, read_record

NOT_FINISHED = "not finished"


class Unfinished(TypedDict):
    name: str  # of its outputs
    image: str  # as the table calls it
    error: str


def without_folders(error: str, path: Path, others: Iterable[Path]) -> str:
    """The table is passed around, so its messages lose their folders."""
    error = error.removeprefix(f"{path}: ")
    for each in (path, *others):
        for folder in (each.absolute().parent, each.parent):
            error = error.replace(f"{folder}{os.sep}", "") if folder.name else error
    return error


def update_unfinished(folder: Path, news: dict[Path, Unfinished], done: Collection[Path] = ()) -> list[Unfinished]:
    """Returns them all. One from an earlier command stays until it is done, or its file is gone."""
    file = folder / RECORDS / ".unfinished"
    earlier = {Path(path): each for path, each in read_record(file).items() if locate(Path(path))[0].exists()}
    known = earlier | {path.absolute(): each for path, each in news.items()}
    for path in done:
        known.pop(path.absolute(), None)
    if known:
        write_json(file, {str(path): each for path, each in known.items()})
    else:
        file.unlink(missing_ok=True)
    return list(known.values())
