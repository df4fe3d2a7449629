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
LEAST_BAND = 16  # rows


def by_first_pixel(nuclei: Runs) -> Runs:
    """Numbered 1…n in raster order, so that ties between them are settled alike whatever their ids."""
    numbered, _ = nuclei.renumbered()
    firsts = np.empty(numbered.value.max(initial=0) + 1, np.int64)
    firsts[numbered.value[::-1]], firsts[0] = numbered.start[::-1], -1
    return nuclei.with_values(np.argsort(np.argsort(firsts)).take(numbered.value))


def small_dtype(largest: int) -> type:
    """For labels, among those that OpenCV erodes."""
    return np.uint16 if largest < 2**16 else np.float32


def distances(nuclei: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((nuclei == 0).view(np.uint8), cv2.DIST_L2, 5)


def nearest(nuclei: Runs, shape: tuple[int, int], reach: float) -> np.ndarray:
    """Each pixel goes to the nearest nucleus, by exact distances: along its row, then across the rows within reach."""
    (height, width), radius = shape, int(reach)
    owners, across = _nearest_in_rows(nuclei, shape, radius)
    # A squared distance and the row of a band that gives it share one integer, which mostly fits in 16 bits.
    bits = (2 * radius + LEAST_BAND).bit_length()
    band, dtype = 2**bits - 2 * radius, np.min_scalar_type(max(2 * (radius + 1) ** 2 << bits, 2**8))
    keys = np.full((height + 2 * radius, width), (radius + 1) ** 2 << bits, dtype)
    inner = np.square(across, out=keys[radius : radius + height], dtype=dtype, casting="unsafe")
    inner <<= bits
    found, codes = np.empty_like(owners), np.arange(2**bits, dtype=dtype)[:, None]
    for top in range(0, height, band):
        last = min(band, height - top) + radius
        part = keys[top : top + last + radius] + codes[: last + radius]
        best, other = part[radius:last].copy(), np.empty((last - radius, width), dtype)
        for down in range(1, radius + 1):
            np.minimum(part[radius + down : last + down], part[radius - down : last - down], out=other)
            other += down**2 << bits
            np.minimum(best, other, out=best)
        places = np.multiply(best & (2**bits - 1), width, dtype=np.intp)
        places += np.arange(width) + (top - radius) * width
        owners.take(places, mode="clip", out=found[top : top + band])
        found[top : top + band] *= best < int(reach**2) + 1 << bits
    return found


def _nearest_in_rows(nuclei: Runs, shape: tuple[int, int], radius: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the nearest nucleus of its row and the distance to it, which is at most `radius` + 1."""
    row_start, middles = nuclei.start - nuclei.column, (nuclei.stop[:-1] + nuclei.start[1:] + 1) // 2
    is_last = row_start[:-1] != row_start[1:]
    start = np.maximum(np.maximum(nuclei.start - radius, row_start), np.r_[0, np.where(is_last, 0, middles)])
    stop = np.minimum(nuclei.stop + radius, row_start + shape[1])
    stop[:-1] = np.where(is_last, stop[:-1], np.minimum(stop[:-1], middles))
    # Columns count from beyond the reach, so that 0, where nothing is painted, is far from them all.
    columns, dtype = np.arange(shape[1]) + radius + 1, np.int16 if shape[1] + radius < 2**15 - 1 else np.int32
    first, last = (
        Runs(start, stop, nuclei.column + offset).paint(shape, dtype) for offset in (radius + 1, radius + nuclei.length)
    )
    first -= columns.astype(dtype)
    across = np.maximum(first, np.subtract(columns.astype(dtype), last, out=last), out=first)
    across.clip(0, radius + 1, out=across)
    return Runs(start, stop, nuclei.value).paint(shape, small_dtype(nuclei.value.max())), across


def cheapest(nuclei: np.ndarray, cost: np.ndarray, reach: float) -> np.ndarray:
    """Each pixel goes to the nucleus from which its path costs least, as in CellProfiler's propagation.

    `cost` is that of stepping onto each pixel, in 8 bits. A path's cost and its nucleus share one integer, so that a
    step for all pixels is a few minima.
    """
    steps, bits = max(1, int(reach / OCTAGON)), int(nuclei.max()).bit_length()
    far = (steps + 1) * DEAREST_STEP << bits
    dtype: type = np.int32 if 2 * far < 2**31 else np.int64
    keys = np.pad(np.where(nuclei > 0, nuclei.astype(dtype), dtype(far)), 1, constant_values=far)
    straight, diagonal = (np.left_shift(each, bits, dtype=dtype) for each in (cost, cost.astype(np.int16) * 17 // 12))
    inner = keys[1:-1, 1:-1]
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
