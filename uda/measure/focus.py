"""How wide an image's edges are, which tells whether it is in focus."""

import math
from typing import TYPE_CHECKING

import cv2
import numpy as np

from uda.imaging.light import LEAST_CONTRAST
from uda.imaging.rasters import Raster
from uda.imaging.windows import window_at

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions

SIDE, STEP = 64, 0.5  # of a place, in samples, which lie so many µm apart
PLACES = (5, 18)  # in a small field, and in a slide
BLURS = np.array([1.0, 2.0])  # samples; an edge is seen through both
OUT_OF_FOCUS = 1.0  # µm, as a Gaussian's σ. No sharp edge is wider than that, or than a pixel


def blurred_share(raster: Raster, tissue: np.ndarray, regions: "Regions | None", pixel_size: float) -> float:
    """Of the places that have edges, from all over the `tissue`, which is a reduced mask."""
    side, filled = max(1, round(SIDE * STEP / pixel_size)), np.flatnonzero(tissue)
    steps = np.divide(raster.shape, tissue.shape)
    places = (np.column_stack(np.divmod(filled[:: len(filled) // 2**12 + 1], tissue.shape[1])) + 0.5) * steps
    places = places[regions.contain(*places.T)] if regions else places
    count = int(np.clip(len(filled) * steps.prod() / (2 * side) ** 2, *PLACES))
    widths, rng = [], np.random.default_rng(0)
    for band in filter(len, np.array_split(places.astype(int), count)):
        top, left, bottom, right = window = window_at(raster.shape, rng.choice(band).tolist(), (side, side))
        size = max(1, (bottom - top) * SIDE // side), max(1, (right - left) * SIDE // side)
        widths.append(_edge_width(raster.calibration.light.scale(raster.planes.read(window, size))))
    blurred = sum(width > max(OUT_OF_FOCUS, pixel_size) for width in widths)
    return blurred / max(int(np.isfinite(widths).sum()), PLACES[0])


def _edge_width(pixels: np.ndarray) -> float:
    """In µm, or NaN if it has no edge. An edge's slope is inverse to its width, and blurs add in squares."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, broad = (_steepest(cv2.GaussianBlur(grey, (0, 0), blur)) for blur in BLURS)
    if 2 * np.pi * broad * BLURS[1] ** 2 < LEAST_CONTRAST**2:
        return math.nan
    return STEP * math.sqrt(max(float(np.square(BLURS) @ (-fine, broad)), 0) / max(fine - broad, 1e-9))


def _steepest(grey: np.ndarray) -> float:
    """The square of the slope that a hundredth of it reaches."""
    squares = sum(np.square(cv2.Scharr(grey, -1, *axis, scale=1 / 32).ravel()) for axis in ((1, 0), (0, 1)))
    return float(np.partition(squares, rank := 99 * grey.size // 100)[rank])
