"""Scoring predictions against dots, and their classes against marked ones."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uda.batch.marks import Marks, mark_files, read_marks
from uda.datasets.samples import Sample
from uda.errors import UserError, raise_problems
from uda.evaluation.classes import class_scores, confusion_of, detection_scores, matched, paired_classes
from uda.imaging.readers import open_source
from uda.io.reading import read_json, reading
from uda.objects.annotations.geojson import features_in, polygons_of
from uda.objects.labels import read_labels
from uda.objects.nuclei import Nuclei
from uda.objects.runs import Runs

WITHIN_MICRONS = 3.0  # as BRCA-M2C and HoVer-Net match
DOTS_PIXEL_SIZE, OUTLINES_PIXEL_SIZE = 0.5, 0.25  # theirs, for images that state none
NO_CLASS = "(none)"


class Matches(NamedTuple):
    by_image: list[dict[str, float]]  # of detection
    pooled: dict[str, Any]  # of all images' nuclei together, with their classes if both sides have any


def has_only_points(mask: Path) -> bool:
    if mask.suffix.lower() != ".geojson":
        return False
    with reading(mask):
        shapes = [each["geometry"] for each in features_in(read_json(mask)) if each["geometry"]]
        return bool(shapes) and not any(map(polygons_of, shapes))


def has_classes(samples: Sequence[Sample], pred: Path) -> bool:
    """Whether both sides give any. Beside predicted outlines, another tool's tables are of no concern."""
    try:
        found = marked_predictions(samples, pred) if any(mark_files(samples).values()) else []
    except UserError:
        return False
    return any(any(each.names) for each in found if each) and any(any(each.names) for each in true_marks(samples))


def true_marks(samples: Sequence[Sample]) -> list[Marks]:
    return [read_marks(files, sample) for sample, files in mark_files(samples).items()]


def marked_predictions(samples: Sequence[Sample], pred: Path) -> list[Marks | None]:
    """From a table, or else from outlines or points."""
    stand_ins = [replace(sample, image=pred if pred.is_file() else pred / sample.name, mask=None) for sample in samples]
    files = {each: [pred] if pred.is_file() and pred.suffix == ".geojson" else [] for each in stand_ins}
    found: list[Marks | None] = []
    for sample, paths in (files if pred.is_file() else mark_files(stand_ins)).items():
        paths = sorted(paths, key=lambda path: path.suffix == ".geojson")[:1]
        found.append(read_marks(paths, sample) if paths else None)
    return found


def centres_in(labels: Path, sample: Sample) -> Marks:
    runs = Runs.of(
        read_labels(labels, open_source(sample.image).levels[0] if sample.image else None, sample.known_as).clip(0)
    )
    y, x = Nuclei(runs, np.ones(runs.value.max(initial=0))).centre
    return Marks(np.column_stack([x, y]).tolist(), [""] * len(x))


def match_marks(
    samples: Sequence[Sample],
    truth: Sequence[Marks],
    found: Sequence[Marks],
    pixel_size: float,
    within: float | None,
) -> Matches:
    true_names, found_names = (
        {name.casefold(): name for each in side for name in each.names} for side in (truth, found)
    )
    has_classes = any(true_names) and any(found_names)
    if has_classes and not (true_names.keys() & found_names.keys()) - {""}:
        listed = (", ".join(filter(None, side.values())) for side in (true_names, found_names))
        raise UserError("The true classes ({}) share no name with the predicted ones ({}).".format(*listed))
    names = dict(sorted((found_names | true_names).items()))
    index, tables = {name: number for number, name in enumerate(names)}, []
    for sample, *sides in zip(samples, truth, found, strict=True):
        size = (sample.image and open_source(sample.image).pixel_size) or pixel_size
        pairs = matched(sides[0].places, sides[1].places, within or WITHIN_MICRONS / size)
        true, pred = (np.array([index[name.casefold()] for name in side.names], int) for side in sides)
        true, pred = paired_classes(true, pred, pairs)
        tables.append(confusion_of(true, pred, len(names)))
    total = np.sum(tables, axis=0)
    pooled: dict[str, Any] = detection_scores(total)
    if has_classes:
        pooled |= _of_marked(total, [name or NO_CLASS for name in names.values()], "" in true_names)
    return Matches(list(map(detection_scores, tables)), pooled)


def _of_marked(confusion: np.ndarray, names: list[str], has_unmarked: bool) -> dict[str, Any]:
    """A true nucleus that was given no class says nothing of the class that it was called."""
    confusion = confusion.copy()
    confusion[: int(has_unmarked)] = 0
    return class_scores(confusion, names)


def check_all_found(samples: Sequence[Sample], found: Sequence[Marks | None], pred: Path) -> list[Marks]:
    absent = [sample.name for sample, each in zip(samples, found, strict=True) if each is None]
    raise_problems(f"{pred} has classes for some images, but no table or GeoJSON for these", absent)
    return [each for each in found if each is not None]
