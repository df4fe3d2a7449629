"""The size and shape of each object."""

import numpy as np

from uda.objects.nuclei import Nuclei
from uda.objects.outlines import Outlines
from uda.objects.runs import ROW


def shapes_of(nuclei: Nuclei, pixel_size: float | None) -> dict[str, np.ndarray]:
    """Columns in µm are there only if the pixel size is known."""
    runs, area, (y, x), length = nuclei.runs, nuclei.area, nuclei.centre, nuclei.runs.length
    down, across = runs.row + 0.5 - y[runs.value - 1], runs.column + length / 2 - x[runs.value - 1]
    moments = (across**2 + (length**2 - 1) / 12, down**2, across * down)
    xx, yy, xy = (runs.totals(length * moment, len(nuclei)) / area for moment in moments)
    middle, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    major, minor = 4 * np.sqrt(middle + half_gap), 4 * np.sqrt(np.maximum(middle - half_gap, 0))
    perimeter = _perimeters(nuclei.outlines)
    lengths = {"x": x, "y": y, "perimeter": perimeter, "major_axis": major, "minor_axis": minor}
    columns = {"area_px": area} | {f"{name}_px": value for name, value in lengths.items()}
    if size := pixel_size:
        columns |= {"area_um2": area * size**2} | {f"{name}_um": value * size for name, value in lengths.items()}
    return columns | {
        "eccentricity": np.sqrt(1 - (minor / np.maximum(major, 1e-9)) ** 2),
        "circularity": np.minimum(4 * np.pi * area / perimeter**2, 1),
        "solidity": area / _convex_areas(nuclei),
    }


def _perimeters(outlines: Outlines) -> np.ndarray:
    """From the path through the centres of the border pixels, which overstates a curve by 5% and runs inside it."""
    steps = np.abs(np.diff(outlines.corners, axis=0))
    travelled = np.r_[0, np.cumsum(steps[:, 0] + steps[:, 1])]
    along_edges = travelled[outlines.ends[1:] - 1] - travelled[outlines.ends[:-1]]
    corners = np.diff(outlines.ends) - 1
    # That path is a step shorter at each corner, and cuts across the concave ones, which are four fewer than the rest.
    return 0.948 * (along_edges - corners + np.sqrt(2) * (corners - 4) / 2) + np.pi


def on_edge(nuclei: Nuclei, shape: tuple[int, int]) -> np.ndarray:
    """Whether each touches the image's border, and so may be cut off."""
    runs = nuclei.runs
    row, column = runs.row, runs.column
    touches = (row == 0) | (row == shape[0] - 1) | (column == 0) | (column + runs.length == shape[1])
    return np.bincount(runs.value[touches], minlength=len(nuclei) + 1)[1:] > 0


def _convex_areas(nuclei: Nuclei) -> np.ndarray:
    """As in scikit-image: the pixels that are centred in the hull of the middles of its pixels' edges."""
    if not len(nuclei):
        return np.empty(0)
    runs = nuclei.runs
    owner, row, column = runs.value - 1, runs.row, runs.column
    top, bottom = np.full(len(nuclei), ROW), np.zeros(len(nuclei), np.int64)
    np.minimum.at(top, owner, row)
    np.maximum.at(bottom, owner, row + 1)
    # All objects' rows in turn; then all again, mirrored, for their right sides.
    heights = np.tile(bottom - top, 2)
    ends = heights.cumsum()
    place, leftmost = row + (ends[: len(nuclei)] - bottom)[owner], np.full(ends[-1], ROW)
    np.minimum.at(leftmost, place, column)
    np.minimum.at(leftmost[ends[-1] // 2 :], place, 1 - column - runs.length)
    is_end = np.zeros(ends[-1], bool)
    is_end[ends - 1] = is_end[ends - heights] = True
    y = np.flatnonzero(leftmost < ROW)
    while True:
        down, across = np.diff(y), np.diff(leftmost[y])
        stays = is_end[y]
        stays[1:-1] |= across[:-1] * down[1:] < across[1:] * down[:-1]
        if stays.all():
            break
        y = y[np.flatnonzero(stays)]
    side = np.interp(np.arange(ends[-1]), y, leftmost[y])
    # Pixels reach half a step beyond their centres: sideways, and so to the hull halfway to the next row.
    slope = np.diff(side, prepend=0, append=0)
    slope[0] = slope[ends] = 0
    first = np.ceil(side - np.maximum(np.maximum(slope[:-1], -slope[1:]), 1) / 2 - 1e-6)
    return heights[: len(nuclei)] - np.add.reduceat(first, ends - heights).reshape(2, -1).sum(axis=0)
