"""Every output format, by name. Each takes an image's rows as its tiles are finished."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from uda.export import texts
from uda.export.check import check_picture
from uda.export.pictures import Scene, write_label_tiff
from uda.imaging.images import write_picture
from uda.imaging.rasters import Raster
from uda.io.atomic import write_json
from uda.measure.rows import Rows
from uda.objects.nuclei import Mosaic


@dataclass(frozen=True)
class Subject:
    """What is written about. Its mosaic, scene and findings are whole once the last tile has been taken."""

    about: dict[str, str]  # the first columns of its table
    file_name: str
    raster: Raster
    mosaic: Mosaic
    no_rows: Rows  # for the names and types of the columns
    scene: Scene
    findings: Callable[[], dict[str, Any]]


class Writer(NamedTuple):
    open: Callable[[Path, Subject], texts.Writing]
    needs_signals: bool = True


def _at_the_end(write: Callable[[Path, Subject], None]) -> Callable[[Path, Subject], texts.Writing]:
    @contextmanager
    def writing(path: Path, subject: Subject) -> Iterator[Callable[[Rows], object]]:
        yield lambda rows: None
        write(path, subject)

    return writing


def _write_cells(path: Path, subject: Subject) -> None:
    """Nothing if there are none, so that those of an earlier command are gone."""
    if subject.scene.cells:
        write_label_tiff(path, subject.scene.cells, subject.raster)


_PARQUET = Writer(lambda path, it: texts.parquet(path, it.about, it.no_rows))
WRITERS = {
    "labels": Writer(_at_the_end(lambda path, it: write_label_tiff(path, it.mosaic, it.raster)), needs_signals=False),
    "cells": Writer(_at_the_end(_write_cells), needs_signals=False),
    "geojson": Writer(lambda path, it: texts.geojson(path, it.no_rows, it.scene.kinds)),
    "csv": Writer(lambda path, it: texts.csv(path, it.about, it.no_rows)),
    "parquet": _PARQUET,
    "h5ad": _PARQUET,  # the image's share of the folder's one file
    "summary": Writer(_at_the_end(lambda path, it: write_json(path, it.findings()))),
    "coco": Writer(
        lambda path, it: texts.coco(path, it.file_name, it.raster.shape, it.no_rows.class_names), needs_signals=False
    ),
    "overlay": Writer(_at_the_end(lambda path, it: write_picture(path, it.scene.overlay()))),
    "check": Writer(_at_the_end(lambda path, it: write_picture(path, check_picture(it.scene)))),
}
FORMATS = tuple(name for name in WRITERS if name not in ("cells", "check"))  # these come with labels and summary
