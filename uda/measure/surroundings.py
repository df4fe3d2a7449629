"""Whether DAB, or a fluorescent signal, lies in the nuclei or round them."""

import cv2
import numpy as np

from uda.imaging.images import Window
from uda.imaging.rasters import Raster
from uda.measure.signals import stain_amounts
from uda.objects.masks import grow
from uda.objects.nuclei import Mosaic, Nuclei
from uda.objects.runs import Runs

OFFSETS = (0.15, 0.3, 0.45)  # of a nucleus's diameter, to its left and right
EVERY = 3  # rows
LEAST_BROWN, LEAST_ROUND_ABOUT = 0.15, 0.1  # optical densities
# A membrane lies over its nucleus too and browns it, but a nuclear stain leaves the surroundings far paler than this.
AS_BROWN = 0.45


def brown_counts(nuclei: Nuclei, dab: np.ndarray, raster: Raster) -> tuple[int, int]:
    """How many nuclei are brown alone, and how many have brown surroundings."""
    runs = nuclei.runs[nuclei.runs.row % EVERY == 0]
    offsets = np.ceil(np.outer(OFFSETS, 2 * np.sqrt(nuclei.area / np.pi)[runs.value - 1])).astype(np.int64)
    top, left, _, right = window = raster.around(nuclei.runs.bounds(), int(offsets.max(initial=0)) + 1)
    places = np.r_[runs.start - 1 - offsets, runs.stop + offsets]
    points = Runs(places, places + 1, np.broadcast_to(runs.value, places.shape))
    row, column = points.row, points.column
    is_free = (column >= left) & (column < right) & (nuclei.runs.at(row, column) == 0)
    is_free[is_free] = ~raster.is_excluded(row[is_free], column[is_free], with_fringe=True)
    if not is_free.any():
        return 0, 0
    brown = stain_amounts(raster, raster.planes.read(window)[row[is_free] - top, column[is_free] - left][None])["dab"]
    sums, counts = (points[is_free].totals(each, len(nuclei)) for each in (brown[0], np.ones(brown.size)))
    round_about = sums / np.maximum(counts, 1)
    is_brown = np.maximum(dab, round_about) >= LEAST_BROWN
    is_outside = round_about > np.maximum(AS_BROWN * dab, LEAST_ROUND_ABOUT)
    return int(np.sum(is_brown & ~is_outside)), int(np.sum(is_brown & is_outside))


def is_glow_outside(mosaic: Mosaic, raster: Raster, window: Window, diameter: float) -> bool:
    """Whether most of what is at least half as bright as the nuclei lies away from them, as in a stain of cytoplasm."""
    step = max(1, round(diameter / 10))  # which is also how far a nucleus's own light spreads
    glow, inside = ~raster.read(window)[::step, ::step, 0], mosaic.labels(window, step) > 0
    if inside.all() or not inside.any():
        return False
    glow = cv2.morphologyEx(glow, cv2.MORPH_TOPHAT, np.ones((61, 61), np.uint8))  # haze spans more than six nuclei
    is_bright = glow > (np.median(glow[inside]) + np.median(glow[~inside])) / 2
    rows, columns = np.nonzero(is_bright & ~grow(inside, 1))
    outside = ~raster.is_excluded(rows * step + window[0], columns * step + window[1])
    return bool(outside.sum() > np.sum(is_bright & grow(inside, 1)))
