"""What `uda predict` wrote into a folder, and from what. It replaces a file only with that proof."""

import shutil
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from uda.errors import UserError
from uda.io.atomic import cannot_write, write_json
from uda.io.reading import read_json
from uda.provenance.digests import file_digest

RECORDS = ".uda"
FILE_NAMES = {
    "labels": "{}.tif",
    "cells": "cells/{}.tif",
    "geojson": "{}.geojson",
    "csv": "{}.csv",
    "parquet": "{}.parquet",
    "h5ad": ".uda/{}.rows",
    "anndata": "cells.h5ad",
    "summary": ".uda/{}.summary",
    "check": "checks/{}.jpg",
    "table": "summary.csv",
    "wells": "wells.csv",
    "page": "summary.html",
    "coco": "{}.json",
    "overlay": "overlays/{}.png",
    "probability": "probabilities/{}.tif",
}


def read_record(path: Path) -> dict:
    with suppress(UserError):  # a lost record proves nothing, which is safe
        content = read_json(path)
        return content if isinstance(content, dict) else {}
    return {}


def records_in(folder: Path) -> dict[str, Path]:
    """By the name of their outputs."""
    paths = sorted((folder / RECORDS).rglob("*.json"))
    return {path.relative_to(folder / RECORDS).as_posix().removesuffix(".json"): path for path in paths}


def written_into(folder: Path) -> set[Path]:
    """The predictions in a folder, which are not to be taken for images."""
    return {
        folder / FILE_NAMES[kind].format(name)
        for name, path in records_in(folder).items()
        for record in [read_record(path)]
        for kind in FILE_NAMES.keys() & record.get("files", record)
    }


def is_short_for(image: str, longer: str) -> bool:
    """`a.svs` is `patient/a.svs`, given without its cohort's folder."""
    return f"/{longer}".endswith(f"/{image}")


class Record:
    """One input's outputs. `source` is the input's digest, and `key` names the release, the model and the options."""

    def __init__(self, output: Path, name: str, source: str, key: str, overwrite: bool, image: str = "") -> None:
        self.path, self.source, self.key, self.overwrite = output / RECORDS / f"{name}.json", source, key, overwrite
        self.places = {kind: output / pattern.format(name) for kind, pattern in FILE_NAMES.items()}
        self.stored = read_record(self.path)
        self.files: dict[str, list[str]] = self.stored.get("files", {})  # the hashes that each may have
        self.is_current = (self.stored.get("source"), self.stored.get("key")) == (source, key)
        known_as = self.stored.get("image", "") if self.stored.get("source") == source else ""
        self.image = known_as if is_short_for(image, known_as) else image  # what the table calls it
        self.warnings: Sequence[str] = self.stored.get("warnings", []) if self.is_current else []
        self.spared: list[str] = []  # outputs that now serve as inputs

    def to_make(self, asked: Collection[str]) -> list[str]:
        """The formats that are missing or stale. One that was not asked for is made again, lest it mislead."""
        present = [kind for kind in FILE_NAMES if kind in self.stored.get("files", self.stored) and self._exists(kind)]
        if not self.is_current:
            kinds = list(dict.fromkeys([*asked, *(kind for kind in present if kind not in self.spared)]))
        else:
            kinds = [kind for kind in asked if kind not in present or (self.overwrite and not self.is_intact(kind))]
        self._check(kinds)
        return kinds

    @contextmanager
    def replacing(self, kinds: Collection[str]) -> Iterator[dict[str, Path]]:
        """Yield where to write. All files take their places together, once they are whole and recorded."""
        scratch = self.path.with_suffix(".new")
        paths = {kind: scratch / f"{kind}{self.places[kind].suffix}" for kind in kinds}
        try:
            yield paths
            self._check(kinds)  # again, since a slide takes long enough to edit a file
            made = {kind: [file_digest(path).hex()] for kind, path in paths.items() if path.exists()}
            kept = {kind: hashes for kind, hashes in self.files.items() if self.is_current or kind in self.spared}
            # The old files go first, so that wherever this is cut short, the record is true of those that stand.
            with _set_aside([self.places[kind] for kind in kinds if self._exists(kind)], scratch / "old"):
                origin = {"image": self.image, "source": self.source, "key": self.key}
                write_json(self.path, origin | {"files": kept | made, "warnings": self.warnings})
            for kind in made:
                _move(paths[kind], self.places[kind], self.places[kind])
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def note_image(self) -> None:
        """Outputs that are kept go by the place where their image now lies."""
        if self.stored.get("image") != self.image:
            write_json(self.path, self.stored | {"image": self.image})

    def _exists(self, kind: str) -> bool:
        return self.places[kind].exists()

    def is_intact(self, kind: str) -> bool:
        return kind in self.files and self._exists(kind) and file_digest(self.places[kind]).hex() in self.files[kind]

    def _check(self, kinds: Collection[str]) -> None:
        for kind in filter(self._exists, () if self.overwrite else kinds):
            if kind not in self.files:
                cause = "exists, and uda has no record of writing it"
            elif self.stored["source"] != self.source:
                cause = "was made from another image of this name"
            elif not self.is_intact(kind):
                cause = "has been edited since uda wrote it"
            else:
                continue
            raise UserError(f"{self.places[kind]} {cause}. Choose another --output, or replace it with --overwrite.")


class Gathering:
    """Files of a whole folder. They hold nothing of their own, and are made anew from what its inputs have left."""

    name: str  # of their record
    kinds: tuple[str, ...]

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self.overwrite = folder, overwrite

    def record(self) -> Record:
        return Record(self.folder, self.name, "cohort", str(time.time_ns()), self.overwrite)

    @property
    def is_as_written(self) -> bool:
        return self.record().is_intact(self.kinds[0])

    def check(self) -> None:
        self.record().to_make(self.kinds)


@contextmanager
def _set_aside(paths: Collection[Path], folder: Path) -> Iterator[None]:
    """All or none: if one cannot be moved, or the block fails, the others come back."""
    with ExitStack() as undo:
        for index, path in enumerate(paths):
            _move(path, folder / str(index), path)
            undo.callback((folder / str(index)).replace, path)
        yield
        undo.pop_all()


def _move(source: Path, destination: Path, output: Path) -> None:
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        source.replace(destination)
    except OSError as error:
        raise cannot_write(output, error) from error
