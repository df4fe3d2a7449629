"""Images as the fields that a classifier learns from, each with its nuclei and their classes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

import numpy as np
import shapely
from scipy.spatial import KDTree

from uda.batch.marks import Marks
from uda.imaging.images import Window
from uda.imaging.rasters import Raster
from uda.imaging.tissue import stained
from uda.measure.lens import PERIOD, Lens
from uda.objects.nuclei import Mosaic, Nuclei
from uda.segment.instances import InstancePredictor

UNMARKED = -1
LARGEST_WHOLE, BLOCK = 1024, 8 * PERIOD  # in the classifier's pixels; a larger image is taken in blocks
NEAR = 3.0  # µm; a point that is so close to a nucleus's centre, or within its radius, marks it


@dataclass(frozen=True)
class Field:
    image: str
    pixels: np.ndarray  # (H, W, 4), as the lens gives them
    places: np.ndarray  # (N, 2) as (x, y) in them
    centres: np.ndarray  # the same in the image
    signals: np.ndarray
    classes: np.ndarray  # each nucleus's index, or UNMARKED

    def only(self, kept: np.ndarray | np.bool) -> "Field":
        """With the classes of the other nuclei hidden."""
        return replace(self, classes=np.where(kept, self.classes, UNMARKED))


def fields_of(
    name: str, raster: Raster, predictor: InstancePredictor, marks: Marks, index: Mapping[str, int], most_pixels: int
) -> Iterator[Field]:
    """`index` numbers the classes. With no marks, a large image's blocks are drawn from its tissue."""
    lens, zoom = Lens(raster), predictor.scale_of(raster.calibration).zoom
    assign = _Assignment(marks, index, NEAR / lens.pixel_size)
    for core in _cores(lens, marks, most_pixels):
        top, left, bottom, right = window = lens.window_round(core)
        found = predictor.find_nuclei(
            raster if (top, left, bottom, right) == (0, 0, *raster.shape) else raster.part(window), zoom
        )
        mosaic = Mosaic(raster.shape)
        runs = found.runs_in((0, 0, *found.shape)).shifted(top, left)
        mosaic.add(0, nuclei := Nuclei(runs, found.scores()))
        y, x = nuclei.centre
        own = (y >= core[0]) & (x >= core[1]) & (y < core[2]) & (x < core[3])
        if own.any():
            classes, nuclei = assign(nuclei)[own], nuclei.only(own)
            centres, signals = np.column_stack([x, y])[own], lens.signals(nuclei, mosaic)
            yield Field(name, lens.read(window, mosaic), lens.places(nuclei, window), centres, signals, classes)


def _cores(lens: Lens, marks: Marks, most_pixels: int) -> list[Window]:
    """Where there are too many, the classes take turns, so that a rare one keeps all its blocks."""
    (height, width), side, rng = lens.raster.shape, BLOCK // PERIOD * lens.period, np.random.default_rng(0)
    if max(height, width) * lens.zoom <= LARGEST_WHOLE:
        return [(0, 0, height, width)]
    corners = np.mgrid[0:width:side, 0:height:side].reshape(2, -1).T
    boxes, by_class = shapely.STRtree(shapely.box(*corners.T, *(corners + side).T)), defaultdict(set)
    shapes = np.array([*shapely.points(marks.places), *marks.regions], object)
    names = [*marks.names, *marks.region_names]
    for shape, box in boxes.query(shapes, "intersects").T.tolist():
        if names[shape]:
            by_class[names[shape]].add(box)
    if not any(names):
        tissue = stained(lens.raster.overview)
        x, y = (np.minimum(corners + side // 2, (width - 1, height - 1)) * tissue.shape[::-1] // (width, height)).T
        by_class[""] = set(np.flatnonzero(tissue[y, x]).tolist())
    turns = chain.from_iterable(zip_longest(*(rng.permutation(sorted(each)).tolist() for each in by_class.values())))
    most = max(len(by_class), most_pixels // round(BLOCK + 2 * lens.margin * lens.zoom) ** 2)
    chosen = sorted(islice(dict.fromkeys(box for box in turns if box is not None), most))
    return [(y, x, min(y + side, height), min(x + side, width)) for x, y in corners[chosen].tolist()]


class _Assignment:
    """A point overrules a region, and a small region a larger one."""

    def __init__(self, marks: Marks, index: Mapping[str, int], near: float) -> None:
        def numbered(names: Sequence[str]) -> np.ndarray:
            return np.array([index.get(name.casefold(), UNMARKED) for name in names], int)

        named = np.array([bool(name) for name in marks.names], bool)
        self.points, self.of_points, self.near = marks.places[named], numbered(marks.names)[named], near
        self.regions, self.of_regions = shapely.STRtree(marks.regions), numbered(marks.region_names)

    def __call__(self, nuclei: Nuclei) -> np.ndarray:
        classes, centres = np.full(len(nuclei), UNMARKED), np.column_stack(nuclei.centre[::-1])
        nucleus, region = self.regions.query(shapely.points(centres), "within")
        order = np.argsort(-shapely.area(self.regions.geometries[region]), kind="stable")
        classes[nucleus[order]] = self.of_regions[region[order]]
        reach = np.maximum(self.near, np.sqrt(nuclei.area / np.pi))
        distance, nearest = KDTree(centres).query(self.points, distance_upper_bound=reach.max())
        order = np.argsort(-distance, kind="stable")
        order = order[distance[order] <= np.r_[reach, 0][nearest[order]]]
        classes[nearest[order]] = self.of_points[order]
        return classes
