"""The areas of `--region`, which may be as large as a slide and so are never rasterised at its resolution."""

import threading
from pathlib import Path

import numpy as np
import shapely

from uda.errors import UserError
from uda.imaging.images import Window
from uda.io.reading import read_json, reading
from uda.io.tables import distinct
from uda.objects.annotations.geojson import class_of, features_in, is_ignored, is_missing, kind_of, name_of, polygons_of
from uda.objects.annotations.geometry import Outline, scan

NUDGE = 1e-6  # puts a point on the border of two regions into one of them
MOST_IN_MISSING_CORES = 0.9  # of an annotation's area


class Regions:
    """The annotations and TMA cores of a GeoJSON file, less their holes and QuPath's `Ignore*` classes.

    A core that is marked missing is left out, with all that was drawn in it.
    """

    def __init__(self, path: Path) -> None:
        with reading(path):
            features = [each for each in features_in(read_json(path)) if polygons_of(each["geometry"])]
            wanted = [each for each in features if not is_ignored(each)]
            wanted = [each for each in wanted if kind_of(each) in ("annotation", "tmaCore")] or wanted
            if not wanted:
                raise UserError("it holds no polygon. Draw an area annotation and export that.")
            if not (wanted := _outside_missing_cores(wanted)):
                raise UserError("all its TMA cores are marked missing. Leave this slide out, or mark a core as valid.")
            ignored = shapely.STRtree([shape_of(each) for each in features if is_ignored(each)])
            self.shapes = np.array([_less(shape_of(each), ignored) for each in wanted])
            self.classes = [class_of(each) for each in wanted]
            self.names = distinct([name_of(each) or class_of(each) or "Region" for each in wanted])
        self._tree, self._areas = shapely.STRtree(self.shapes), shapely.area(self.shapes)
        shapely.prepare(self.shapes)
        self._lock = threading.Lock()  # a prepared polygon builds its index when first asked

    def reach(self, window: Window) -> bool:
        frame = shapely.box(window[1], window[0], window[3], window[2])
        with self._lock:
            return bool(shapely.intersects(self.shapes[self._tree.query(frame)], frame).any())

    def members(self, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of a point and a region that holds it, as their indices. Smaller regions come later."""
        y, x = y + NUDGE, x + NUDGE
        point, region = self._tree.query(shapely.points(x, y))
        with self._lock:
            inside = np.flatnonzero(shapely.contains_xy(self.shapes[region], x[point], y[point]))
        inside = inside[np.argsort(-self._areas[region[inside]], kind="stable")]
        return point[inside], region[inside]

    def contain(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.bincount(self.members(y, x)[0], minlength=len(x)) > 0

    def areas_on(self, mask: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """The pixels of an image of that shape that lie on a reduced `mask` of it: in any region, then in each."""
        frame = shapely.box(0, 0, *shape[::-1])
        with self._lock:
            shapes = shapely.intersection([shapely.union_all(self.shapes), *self.shapes], frame)
        reduction, areas = np.divide(mask.shape, shape)[::-1], shapely.area(shapes)
        if not areas.any():
            return areas
        runs = scan([Outline(rings_of(each, reduction)) for each in shapes], mask.shape)
        before = np.pad(mask.cumsum(axis=1, dtype=np.int32), ((0, 0), (1, 0)))
        on_mask = before[runs.row, runs.column + runs.length] - before[runs.row, runs.column]
        covered, sampled = (runs.totals(each, len(shapes)) for each in (on_mask, runs.length))
        for index in np.flatnonzero((sampled == 0) & (areas > 0)):  # it fits between the mask's pixels
            x, y = (shapely.get_coordinates(shapes[index].point_on_surface())[0] * reduction).astype(int)
            covered[index] = mask[y, x]
        return areas * covered / np.maximum(sampled, 1)


def rings_of(shape: shapely.Geometry, factors: np.ndarray) -> list[list[np.ndarray]]:
    """Of each of its polygons, with x and y multiplied by `factors`."""
    polygons = [part for part in shapely.get_parts(shape) if part.area]
    return [[shapely.get_coordinates(ring) * factors for ring in shapely.get_rings(part)] for part in polygons]


def shape_of(feature: dict) -> shapely.Geometry:
    """An outline drawn freehand often crosses itself."""
    shape = shapely.MultiPolygon([(rings[0], rings[1:]) for rings in polygons_of(feature["geometry"])])
    return shape if shape.is_valid else shapely.make_valid(shape, method="structure", keep_collapsed=False)


def _outside_missing_cores(features: list[dict]) -> list[dict]:
    """A flat export does not say which core an annotation belongs to, so that is told from where most of it lies."""
    missing = [shape_of(each) for each in features if is_missing(each)]
    if not missing:
        return features
    lost = shapely.union_all(missing)

    def is_kept(feature: dict) -> bool:
        if kind_of(feature) == "tmaCore" or is_missing(feature):
            return not is_missing(feature)
        shape = shape_of(feature)
        return shape.intersection(lost).area <= MOST_IN_MISSING_CORES * shape.area

    return list(filter(is_kept, features))


def _less(shape: shapely.Geometry, ignored: shapely.STRtree) -> shapely.Geometry:
    near = ignored.geometries[ignored.query(shape)]
    return shape.difference(shapely.union_all(near)) if len(near) else shape
