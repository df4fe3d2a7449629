"""The classes that people give to nuclei in QuPath or napari, or list in a table."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from uda.datasets.layouts import IMAGE_FOLDERS, MASK_FOLDERS
from uda.datasets.pairing import MASK_ENDING, stem_of
from uda.datasets.samples import Sample
from uda.errors import UserError
from uda.export.colours import SCORED_NAMES
from uda.io.listing import list_files, list_folders
from uda.io.reading import read_json, reading
from uda.objects.annotations.geojson import QUPATH_AREAS, class_of, features_in, is_ignored, kind_of, polygons_of
from uda.objects.annotations.geometry import ellipse
from uda.objects.annotations.regions import shape_of
from uda.objects.labels import OUTLINE_SUFFIXES, read_mask
from uda.objects.masks import as_integers
from uda.objects.nuclei import Nuclei
from uda.objects.runs import Runs

SUFFIXES = (".geojson", ".csv", ".tsv", ".parquet")
FOLDERS = ("classes", *MASK_FOLDERS)
CLASS_COLUMNS, ID_COLUMNS = ("class", "classification", "type", "label", "name"), ("id", "label", "index")
# The names of x and y, and where each puts the middle of the first pixel. napari's come first.
PLACE_COLUMNS = {("axis-1", "axis-0"): 0.0, ("x_px", "y_px"): 0.5, ("x", "y"): 0.5}
SEPARATORS = " _.-"


@dataclass
class Marks:
    """A name is empty where no class was given."""

    points: list[Sequence[float]] = field(default_factory=list)  # (x, y) of one nucleus each
    names: list[str] = field(default_factory=list)
    regions: list[shapely.Geometry] = field(default_factory=list)  # all of whose nuclei are of one class
    region_names: list[str] = field(default_factory=list)

    @property
    def places(self) -> np.ndarray:
        return np.array(self.points, float).reshape(-1, 2)

    def add_points(self, points: Sequence | np.ndarray, names: Sequence[str]) -> None:
        if not np.isfinite(np.array(points, float)).all():
            raise UserError("a point's place is no number.")
        self.points += [point[:2] for point in points]
        self.names += map(_class_name, names)

    def add_region(self, shape: shapely.Geometry, name: str) -> None:
        self.regions.append(shape)
        self.region_names.append(name)


def _class_name(given: str) -> str:
    """QuPath's `Ignore*` and `Region*` are none."""
    return "" if given.strip().casefold() in ("ignore*", "region*") else given.strip()


def _ungraded(given: str) -> str:
    """Of a detection, which has a name before anyone marks it: `Nucleus` is no class, and `Tumor: 1+` is `Tumor`."""
    return ": ".join(part.strip() for part in given.split(":") if part.strip().casefold() not in SCORED_NAMES)


def mark_files(samples: Sequence[Sample]) -> dict[Sample, list[Path]]:
    """Named after each image, beside it or in a folder such as `classes`. The name may go on, as `a_tumour.csv`."""
    subfolders = cache(lambda folder: [part for part in list_folders(folder) if part.name.lower() in FOLDERS])
    by_folder: dict[Path, dict[str, Sample]] = defaultdict(dict)
    for sample in samples:
        file = (sample.image or sample.mask or Path()).absolute()
        folders = {file.parent, *subfolders(file.parent)}
        for above in file.parents:
            if above.name.lower() in (*IMAGE_FOLDERS, *MASK_FOLDERS):
                folders |= {part / file.parent.relative_to(above) for part in subfolders(above.parent)}
                break
        for folder in filter(Path.is_dir, folders):
            by_folder[folder][Path(sample.name).name.casefold()] = sample
    found: dict[Sample, list[Path]] = {sample: [] for sample in samples}
    for folder, by_stem in sorted(by_folder.items()):
        for path in list_files(folder, SUFFIXES):
            stem = stem_of(path).casefold()
            cuts = [len(stem), *(at for at in reversed(range(len(stem))) if stem[at] in SEPARATORS)]
            # With a number after it, a name is another image's.
            if cut := next((at for at in cuts if stem[:at] in by_stem and not stem[at + 1 : at + 2].isdecimal()), 0):
                found[by_stem[stem[:cut]]].append(path)
    return found


def read_marks(files: Sequence[Path], sample: Sample) -> Marks:
    marks = Marks()
    for path in files:
        with reading(path):
            if path.suffix.lower() == ".geojson":
                _add_features(marks, path)
            else:
                ending = MASK_ENDING.sub("", stem_of(path))[len(Path(sample.name).name) :].strip(SEPARATORS)
                _add_table(marks, read_table(path), ending, sample.mask)
    return marks


def _add_features(marks: Marks, path: Path) -> None:
    for feature in features_in(read_json(path)):
        shape, name = feature.get("nucleusGeometry") or feature["geometry"], class_of(feature)
        if shape and shape["type"] in ("Point", "MultiPoint"):
            points = [shape["coordinates"]] if shape["type"] == "Point" else shape["coordinates"]
            marks.add_points(points, [name] * len(points))
        elif not (polygons := polygons_of(shape)) or kind_of(feature) in QUPATH_AREAS:
            continue
        elif kind_of(feature) != "annotation":
            marks.add_points([shapely.Polygon(polygons[0][0]).centroid.coords[0]], [_ungraded(name)])
        elif _class_name(name) or is_ignored(feature):
            marks.add_region(shape_of(feature), "" if is_ignored(feature) else _class_name(name))


def read_table(path: Path) -> pd.DataFrame:
    """As text, with its columns' names in lower case."""
    try:
        if path.suffix.lower() == ".parquet":
            table = pd.read_parquet(path).astype(str)
        else:
            table = pd.read_csv(path, sep=None, engine="python", dtype=str, keep_default_na=False, encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError('it is not in UTF-8. Save it as "CSV UTF-8".') from error
    table = table.fillna("").apply(lambda column: column.str.strip()).rename(columns=lambda name: name.strip().lower())
    return table[(table != "").any(axis=1)]


def _numbers(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    return table[list(columns)].replace(",", ".", regex=True).to_numpy(float)


def _add_table(marks: Marks, table: pd.DataFrame, layer: str, labels: Path | None) -> None:
    """napari saves a layer for each class, unless its points have a feature that names it."""
    column = next((name for name in CLASS_COLUMNS if name in table), None)
    names = [re.sub(r"^'(?=[=+\-@])", "", name) for name in table[column]] if column else [layer] * len(table)
    if "axis-2" in table:
        raise UserError("its points lie in a stack. Mark one plane, or a projection.")
    if axes := next((axes for axes in PLACE_COLUMNS if set(axes) <= set(table)), None):
        places = _numbers(table, axes) + 0.5 - PLACE_COLUMNS[axes]
        if "shape-type" not in table:
            return marks.add_points(places, names)
        for (_, kind), rows in table.groupby(["index", "shape-type"], sort=False).indices.items():
            corners = places[rows]
            ring = corners[0] + ellipse(0, 0, 1, 1) @ (corners[[1, 3]] - corners[0]) if kind == "ellipse" else corners
            if kind not in ("line", "path"):
                marks.add_region(shapely.make_valid(shapely.Polygon(ring)), _class_name(names[rows[0]]))
        return None
    ids = next((name for name in ID_COLUMNS if name in table and name != column), None)
    if not (ids and column):
        raise UserError(f"it needs the columns id and class, or x, y and class, but has: {', '.join(table)}.")
    if not labels or labels.is_dir() or labels.suffix.lower() in OUTLINE_SUFFIXES:
        raise UserError("its ids need a label image of the same name in masks/.")
    return marks.add_points(_centres(labels, _numbers(table, [ids])[:, 0]), names)


def _centres(labels: Path, ids: np.ndarray) -> np.ndarray:
    with reading(labels):
        runs, present = Runs.of(as_integers(read_mask(labels))).renumbered()
    if len(absent := np.setdiff1d(ids, present)):
        raise UserError(f"it lists the id {absent[0]:g}, which {labels.name} does not hold.")
    if len(np.unique(ids)) < len(ids):
        raise UserError("it lists an id twice. Give each nucleus one class.")
    y, x = Nuclei(runs, np.ones(len(present))).centre
    return np.column_stack([x, y])[np.searchsorted(present, ids)]
