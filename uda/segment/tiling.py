"""Cutting an image into tiles whose cores cover it exactly once."""

from dataclasses import dataclass
from itertools import pairwise, product

from uda.imaging.images import Window


@dataclass(frozen=True)
class Tile:
    window: Window  # what the model sees
    core: Window  # where its objects' centres lie

    @property
    def size(self) -> tuple[int, int]:
        return self.window[2] - self.window[0], self.window[3] - self.window[1]


def _spans(length: int, size: int, margin: int, grid: int) -> list[tuple[int, int, int, int]]:
    """Windows start on the backbone's grid, so that a tile has the features that the whole image has."""
    if length <= size:
        return [(0, length, 0, length)]
    step = max(grid, (size - 2 * margin) // grid * grid)
    count = -(-(length - 2 * margin) // step)
    step = -(-(length - 2 * margin) // (count * grid)) * grid
    seams = [0, *range(margin + step, length - margin, step), length]
    return [(max(start - margin, 0), min(stop + margin, length), start, stop) for start, stop in pairwise(seams)]


def plan_tiles(shape: tuple[int, int], size: int, margin: int, grid: int) -> list[Tile]:
    rows, columns = (_spans(length, size, margin, grid) for length in shape)
    return [Tile((y[0], x[0], y[1], x[1]), (y[2], x[2], y[3], x[3])) for y, x in product(rows, columns)]
