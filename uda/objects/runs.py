"""Label images as horizontal runs, which are some fifty times fewer than pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from uda.imaging.images import Window

ROW_BITS = 32
ROW = 1 << ROW_BITS


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each `arange(start, start + length)` in turn."""
    found = (starts + lengths - lengths.cumsum()).repeat(lengths)
    found += np.arange(len(found))
    return found


def _count_up_to(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """How many values are at most each limit. Both rise, so a stable sort only merges them, which beats a search."""
    order = np.argsort(np.concatenate([values, limits]), kind="stable")
    return np.flatnonzero(order >= len(values)) - np.arange(len(limits))


@dataclass(frozen=True)
class Runs:
    """Runs that do not overlap, in raster order. A position is `row * ROW + column`, so one sort orders them."""

    start: np.ndarray
    stop: np.ndarray
    value: np.ndarray  # never 0

    @classmethod
    def of(cls, image: np.ndarray) -> "Runs":
        flat, width = image.ravel(), max(image.shape[1], 1)
        changes = np.empty(flat.size + 1, bool)
        np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
        changes[::width] = True
        edges = np.flatnonzero(changes)
        values = flat.take(edges[:-1])
        filled = np.flatnonzero(values != 0)
        first = edges.take(filled)
        start = first + first // width * (ROW - width)
        return cls(start, start + edges[1:].take(filled) - first, values.take(filled))

    @classmethod
    def joined(cls, parts: Sequence["Runs"]) -> "Runs":
        none = np.empty(0, np.int64)
        start, stop, value = (
            np.concatenate([none, *(vars(part)[name] for part in parts)]) for name in cls.__match_args__
        )
        return cls(start, stop, value)[np.argsort(start, kind="stable")]

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Runs":
        return Runs(self.start[chosen], self.stop[chosen], self.value[chosen])

    @property
    def row(self) -> np.ndarray:
        return self.start >> ROW_BITS

    @property
    def column(self) -> np.ndarray:
        return self.start & (ROW - 1)

    @property
    def length(self) -> np.ndarray:
        return self.stop - self.start

    def with_values(self, value: np.ndarray) -> "Runs":
        """The runs whose new value is 0 are dropped."""
        runs = replace(self, value=value)
        return runs if value.all() else runs[np.flatnonzero(value)]

    def renumbered(self) -> tuple["Runs", np.ndarray]:
        """As 1…n in the order of their values, and those values."""
        values = np.unique(self.value)
        return replace(self, value=np.searchsorted(values, self.value) + 1), values

    def shifted(self, down: int, right: int) -> "Runs":
        return Runs(self.start + (down * ROW + right), self.stop + (down * ROW + right), self.value)

    def within(self, window: Window) -> "Runs":
        top, left, bottom, right = window
        band = self[slice(*np.searchsorted(self.start, (top * ROW, bottom * ROW)))]
        row_start = band.start & -ROW
        cut = Runs(np.maximum(band.start, row_start + left), np.minimum(band.stop, row_start + right), band.value)
        return cut[np.flatnonzero(cut.stop > cut.start)]

    def at(self, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        """The value of each of those pixels."""
        before = np.searchsorted(self.start, places := row * ROW + column, side="right") - 1
        return self.value[before] * ((before >= 0) & (places < self.stop[before]))

    def every(self, step: int) -> "Runs":
        """The runs of `image[::step, ::step]`."""
        runs = self[self.row % step == 0]
        row_start, column = runs.row // step * ROW, runs.column
        cut = Runs(row_start - (-column // step), row_start - (-(column + runs.length) // step), runs.value)
        return cut[cut.stop > cut.start]

    def totals(self, weights: np.ndarray, count: int = 0) -> np.ndarray:
        """The sum of a weight for each run over each object. Entry 0 is that of object 1."""
        return np.bincount(self.value, weights, minlength=count + 1)[1:]

    def bounds(self) -> Window:
        """Of them all."""
        row, column = self.row, self.column
        return int(row[0]), int(column.min()), int(row[-1]) + 1, int((column + self.length).max())

    def extents(self) -> list[np.ndarray]:
        """The height and the width of each object's box."""
        extents = []
        for first, past in ((self.row, self.row + 1), (self.column, self.column + self.length)):
            low, high = np.full(self.value.max() + 1, ROW), np.zeros(self.value.max() + 1, np.int64)
            np.minimum.at(low, self.value, first)
            np.maximum.at(high, self.value, past)
            extents.append((high - low)[1:].clip(0))
        return extents

    def flat_starts(self, width: int) -> np.ndarray:
        """The index of each one's first pixel in a flattened image."""
        return self.start - self.row * (ROW - width)

    def pixels(self, width: int) -> np.ndarray:
        """Likewise of all their pixels."""
        return ranges(self.flat_starts(width), self.length)

    def sums(self, image: np.ndarray) -> np.ndarray:
        """The sum of the image's pixels under each run."""
        flat, first = image.reshape(1, -1), self.flat_starts(image.shape[1])
        if image.dtype == bool:  # OpenCV sums bytes several times as fast
            running = cv2.integral(flat.view(np.uint8))[1]
        else:
            running = cv2.integral(flat.astype(np.float32, copy=False), sdepth=cv2.CV_64F)[1]
        return running.take(first + self.length) - running.take(first)

    def paint(self, shape: Sequence[int], dtype: type = np.int32) -> np.ndarray:
        values: np.ndarray = np.zeros(2 * len(self) + 1, dtype)
        values[1::2] = self.value
        first, lengths = self.flat_starts(shape[1]), np.empty(len(values), np.intp)
        lengths[:-1:2], lengths[-1], lengths[1::2] = first, shape[0] * shape[1], self.length
        lengths[2::2] -= first + lengths[1::2]
        return values.repeat(lengths).reshape(shape)

    def meetings(self, other: "Runs") -> tuple[np.ndarray, np.ndarray]:
        """For each pair of runs that share a pixel, its index here and in `other`."""
        first = _count_up_to(other.stop, self.start)
        counts = _count_up_to(other.start, self.stop - 1) - first
        return np.arange(len(self)).repeat(counts), ranges(first, counts)

    def without(self, other: "Runs") -> "Runs":
        limit = np.iinfo(np.int64).max
        gaps = Runs(np.r_[-limit, other.stop], np.r_[other.start, limit], np.ones(len(other) + 1))
        gaps = gaps[gaps.stop > gaps.start]
        mine, gap = self.meetings(gaps)
        return Runs(
            np.maximum(self.start[mine], gaps.start[gap]), np.minimum(self.stop[mine], gaps.stop[gap]), self.value[mine]
        )

    def pieces(self, diagonal: bool = False) -> np.ndarray:
        """For each run, its connected region of one value: 1…n, in the order of their first pixels."""
        lower, upper = self.meetings(Runs(self.start + (ROW - diagonal), self.stop + (ROW + diagonal), self.value))
        alike = np.flatnonzero(self.value[lower] == self.value[upper])
        lower, upper = lower[alike], upper[alike]
        root = np.arange(len(self))
        while len(lower):
            root[lower] = upper
            while not np.array_equal(further := root[root], root):
                root = further
            apart = np.flatnonzero(root[lower] != root[upper])
            first, second = root[lower[apart]], root[upper[apart]]
            lower, upper = np.maximum(first, second), np.minimum(first, second)
        return np.cumsum(root == np.arange(len(self)))[root]

    def largest_pieces(self) -> "Runs":
        """Each object cut down to its largest 4-connected region."""
        piece = self.pieces()
        areas = np.bincount(piece, self.length)
        owner = np.zeros(len(areas), np.int64)
        owner[piece] = self.value
        order = np.lexsort((-areas, owner))
        largest = np.zeros(len(areas), bool)
        largest[order[np.diff(owner[order], prepend=-1) > 0]] = True
        return self[np.flatnonzero(largest[piece])]
