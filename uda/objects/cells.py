"""Sharing out the pixels round nuclei.

A pixel's owner depends only on what lies within `reach` of it, so a window with a margin gives what the whole would.
That is why there is no watershed here: its flooding carries any distance.
"""

import cv2
import numpy as np

from uda.objects.runs import Runs

# Steps along the axes and, this often, across corners, cover an octagon that is so much wider than their number.
DIAGONAL_SHARE, OCTAGON = 0.414, 1.083
DEAREST_STEP = 2**9


def by_first_pixel(nuclei: Runs) -> Runs:
    """Numbered 1…n in raster order, so that ties between them are settled alike whatever their ids."""
    _, firsts, index = np.unique(nuclei.value, return_index=True, return_inverse=True)
    return nuclei.with_values(np.argsort(np.argsort(firsts))[index] + 1)


def small_dtype(largest: int) -> type:
    """For labels, among those that OpenCV erodes."""
    return np.uint16 if largest < 2**16 else np.float32


def distances(nuclei: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((nuclei == 0).view(np.uint8), cv2.DIST_L2, 5)


def nearest(nuclei: Runs, shape: tuple[int, int], reach: float) -> np.ndarray:
    """Each pixel goes to the nearest nucleus. Distances are chamfered, and within 2% of the true ones."""
    outside = nuclei.with_values(np.ones(len(nuclei), np.uint8)).paint(shape, np.uint8) ^ 1
    distance, pixel = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    owners = np.r_[0, nuclei.value].astype(small_dtype(nuclei.value.max())).repeat(np.r_[1, nuclei.length])
    return owners.take(pixel) * (distance <= reach)


def cheapest(nuclei: np.ndarray, cost: np.ndarray, reach: float) -> np.ndarray:
    """Each pixel goes to the nucleus from which its path costs least, as in CellProfiler's propagation.

    `cost` is that of stepping onto each pixel, in 8 bits. A path's cost and its nucleus share one integer, so that a
    step for all pixels is a few minima.
    """
    steps, bits = max(1, int(reach / OCTAGON)), int(nuclei.max()).bit_length()
    far = (steps + 1) * DEAREST_STEP << bits
    dtype: type = np.int32 if 2 * far < 2**31 else np.int64
    keys = np.pad(np.where(nuclei > 0, nuclei.astype(dtype), dtype(far)), 1, constant_values=far)
    inner, wide = keys[1:-1, 1:-1], cost.astype(dtype)
    straight, diagonal = np.left_shift(wide, bits), np.left_shift(wide * 17 // 12, bits)
    for step in range(steps):
        upright = np.minimum(keys[:-2], keys[2:])
        best = np.minimum(keys[1:-1, :-2], keys[1:-1, 2:])
        np.minimum(best, upright[:, 1:-1], out=best)
        best += straight
        if int((step + 1) * DIAGONAL_SHARE) > int(step * DIAGONAL_SHARE):
            np.minimum(best, np.minimum(upright[:, :-2], upright[:, 2:]) + diagonal, out=best)
        np.minimum(inner, best, out=inner)
    return ((inner & ((1 << bits) - 1)) * (inner < far)).astype(nuclei.dtype)


def attached(cells: Runs, nuclei: Runs) -> Runs:
    """Each cell without the pieces that are cut off from its nucleus."""
    piece = cells.pieces()
    return cells[np.flatnonzero(np.bincount(piece[cells.meetings(nuclei)[0]], minlength=piece.max() + 1)[piece])]


def rims(labels: np.ndarray, width: int) -> np.ndarray:
    """Where another label, or the background, lies within that many pixels."""
    offsets = np.arange(-width, width + 1)
    return cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.uint8(offsets[:, None] ** 2 + offsets**2 <= width**2)) > 0
