"""Outlines and their pixels. A pixel's centre is at (x + 0.5, y + 0.5)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from uda.errors import UserError
from uda.objects.masks import IGNORE
from uda.objects.runs import ROW, Runs

Polygon = list[np.ndarray]  # rings of (x, y) points; the even-odd rule makes holes of inner rings
FARTHEST_POINT = 1e9
LARGEST_BOXED_OBJECT = 128**2
MOST_OVERLAP = 64  # the area of all outlines, over the image's


class Role(Enum):
    OBJECT = auto()
    DRAWN = auto()  # an object or a region: the file does not say
    REGION = auto()  # only its inside is labelled
    HOLE = auto()  # cut out of whatever it lies in
    IGNORED = auto()


@dataclass(frozen=True)
class Outline:
    polygons: list[Polygon]  # their union
    role: Role = Role.DRAWN

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Top, left, bottom and right."""
        points = np.concatenate([polygon[0] for polygon in self.polygons])
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        return top, left, bottom, right

    def shifted(self, down: float, right: float) -> "Outline":
        offset = np.array([right, down])
        return replace(self, polygons=[[ring + offset for ring in polygon] for polygon in self.polygons])

    @property
    def is_box(self) -> bool:
        """Four corners, with diagonals of one length."""
        ring = self.polygons[0][0]
        if len(self.polygons) > 1 or len(ring) not in (4, 5):
            return False
        first, second = np.linalg.norm(ring[2:4] - ring[:2], axis=1)
        return bool(np.isclose(first, second, rtol=0.01))


def as_ring(points: object) -> np.ndarray:
    ring = np.array(points, float)
    if ring.ndim != 2 or ring.shape[1] < 2 or not (np.abs(ring) < FARTHEST_POINT).all():
        raise UserError("an outline has points that are not pairs of finite numbers.")
    return ring[:, :2]


def box(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return as_ring([(left, top), (right, top), (right, bottom), (left, bottom)])


def ellipse(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    across, down = (1 + np.cos(angles)) / 2, (1 + np.sin(angles)) / 2
    return as_ring(np.c_[left + (right - left) * across, top + (bottom - top) * down])


def scan(outlines: Sequence[Outline], size: tuple[int, int]) -> Runs:
    """The pixels whose centres lie inside, outline after outline. Unlike other runs, these may overlap.

    OpenCV and Pillow also fill every pixel that an outline touches, which swells a nucleus by a tenth.
    """
    polygons = [(value, polygon) for value, outline in enumerate(outlines, 1) for polygon in outline.polygons]
    rings = [(index, ring) for index, (_, polygon) in enumerate(polygons) for ring in polygon]
    counts = np.array([len(ring) for _, ring in rings])
    x, y = (np.concatenate([ring for _, ring in rings]) - 0.5).T
    following = np.arange(1, len(x) + 1)
    following[counts.cumsum() - 1] -= counts
    rows = np.ceil(y).clip(0, size[0]).astype(np.int64)
    heights = np.abs(rows[following] - rows)
    if heights.sum() > max(2**22, size[0] * size[1]):
        raise UserError("its outlines cross the image more often than it has pixels.")
    edge = np.arange(len(x)).repeat(heights)
    row = np.arange(len(edge)) + (np.minimum(rows, rows[following]) - heights.cumsum() + heights)[edge]
    slope = (x[following] - x)[edge] / (y[following] - y)[edge]
    crossing = row * ROW + np.ceil(x[edge] + (row - y[edge]) * slope).clip(0, size[1]).astype(np.int64)
    polygon = np.array([index for index, _ in rings]).repeat(counts)[edge]
    order = np.lexsort((crossing, polygon))
    runs = Runs(
        crossing[order[::2]], crossing[order[1::2]], np.array([value for value, _ in polygons])[polygon[order[::2]]]
    )
    if runs.length.sum() > MOST_OVERLAP * max(2**20, size[0] * size[1]):
        raise UserError(f"its outlines cover the image over {MOST_OVERLAP} times.")
    return runs[runs.length > 0]


def rasterize(outlines: Sequence[Outline], size: tuple[int, int]) -> np.ndarray:
    """A label image, where later objects lie on top. What is outside all regions, or ignored, is IGNORE."""
    labels, outlines = np.zeros(size, np.int32), [outline for outline in outlines if outline.polygons]
    if not outlines:
        return labels
    runs, flat = scan(outlines, size), labels.ravel()
    if not len(runs):
        raise UserError("every outline lies outside the image. Export them in the image's own pixels.")

    def having(*roles: Role) -> np.ndarray:
        return np.array([outline.role in roles for outline in outlines])

    def paint(which: np.ndarray, value: int | None = None) -> None:
        part = runs[which[runs.value - 1]]
        starts = part.flat_starts(size[1]).tolist()
        for start, length, own in zip(starts, part.length.tolist(), part.value.tolist(), strict=True):
            flat[start : start + length] = own if value is None else value

    own_runs, regions = _own_runs(runs, len(outlines)), regions_among(outlines, runs)
    objects = having(Role.OBJECT, Role.DRAWN) & ~regions
    if regions.any():
        labels.fill(IGNORE)
        paint(regions, 0)
        # An export often holds the uncorrected detections of the rest of the image.
        first = runs.flat_starts(size[1])
        objects &= runs.totals((flat[first] == 0) | (flat[first + runs.length - 1] == 0), len(outlines)) > 0
    paint(having(Role.IGNORED), IGNORE)
    paint(objects)
    for index in np.flatnonzero(having(Role.HOLE)):
        _cut_hole(flat, runs[own_runs[index] : own_runs[index + 1]].pixels(size[1]))
    return labels


def _own_runs(runs: Runs, count: int) -> np.ndarray:
    """Where each outline's runs begin, and the last one's end."""
    return np.searchsorted(runs.value, np.arange(count + 1), side="right")


def regions_among(outlines: Sequence[Outline], runs: Runs) -> np.ndarray:
    """Which outlines bound a labelled field: those round much smaller ones, and boxes far larger than a nucleus."""
    areas, own_runs = runs.totals(runs.length, len(outlines)), _own_runs(runs, len(outlines))
    solid = np.array([outline.role in (Role.OBJECT, Role.DRAWN) for outline in outlines])
    regions = np.array([outline.role is Role.REGION for outline in outlines])
    for index in np.flatnonzero(areas > LARGEST_BOXED_OBJECT).tolist():
        regions[index] |= outlines[index].role is Role.DRAWN and outlines[index].is_box
    present = np.flatnonzero(solid & (areas > 0))
    if not len(present):
        return regions
    middle_run = runs[(own_runs[present] + own_runs[present + 1]) // 2]
    middles = middle_run.start + middle_run.length // 2
    points = Runs(middles, middles + 1, middle_run.value)[np.argsort(middles)]
    typical = np.quantile(areas[present], 0.5, method="lower")
    for index in present[areas[present] >= 4 * typical]:
        outline, times = outlines[index], areas[index] / typical
        if outline.role is Role.DRAWN:
            inside = points.value[runs[own_runs[index] : own_runs[index + 1]].meetings(points)[1]]
            enclosed = np.count_nonzero(4 * areas[inside - 1] <= areas[index])
            # A large nucleus may have a stray mark or two inside it.
            plainly = outline.is_box or times >= 25 or len(present) == 2 or (enclosed >= 3 and times >= 8)
            regions[index] |= bool(enclosed and plainly) or (outline.is_box and times >= 16)
    return regions


def _cut_hole(flat: np.ndarray, pixels: np.ndarray) -> None:
    """In a nucleus it is background. Elsewhere it is a part of the field that was left unlabelled."""
    under = flat[pixels]
    if len(under) and (owner := np.median(under)) > 0 and np.mean(under == owner) > 0.9:
        flat[pixels[under == owner]] = 0
    else:
        flat[pixels[under == 0]] = IGNORE
