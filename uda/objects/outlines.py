"""The outlines of all of a tile's objects at once, along pixel edges."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from uda.objects.runs import Runs, ranges


@dataclass(frozen=True)
class Outlines:
    """Each object's outer ring, closed and clockwise on screen. Filling it gives the object back, less its holes."""

    corners: np.ndarray  # (N, 2) as (x, y), ring after ring
    ends: np.ndarray  # ring k is corners[ends[k]:ends[k + 1]]

    def rings(self) -> list[np.ndarray]:
        return [self.corners[first:last] for first, last in pairwise(self.ends.tolist())]


def trace(runs: Runs) -> Outlines:
    """Objects must be 4-connected and numbered 1…n. Their rings then never touch themselves."""
    if not len(runs):
        return Outlines(np.empty((0, 2), np.int32), np.zeros(1, np.intp))
    runs = runs[np.argsort(runs.value.astype(np.min_scalar_type(runs.value.max())), kind="stable")]
    count, row, column = len(runs), runs.row, runs.column
    # The right side of each run is an edge that points down, and its left side one that points up. In this order
    # most edges lead to the next.
    x, is_right = np.r_[column + runs.length, column[::-1]], np.arange(2 * count) < count
    tail_y, head_y = np.r_[row, row[::-1] + 1], np.r_[row + 1, row[::-1]]
    owner = np.r_[runs.value, runs.value[::-1]].astype(np.int64, copy=False)
    # Along one line between rows, an object's heads and tails pair up from left to right. Where two of its pixels
    # meet at a corner, taking the left edge first shuts the gap, so that what lies behind it is a hole.
    width, height = int(np.ptp(x)) + 1, int(np.ptp(row)) + 2
    key = (owner * (height * width) + x) * 2 + is_right
    heads, tails = (np.argsort(key + y * (2 * width), kind="stable") for y in (head_y, tail_y))
    following = np.empty(2 * count, np.intp)
    following[heads] = tails

    firsts = 2 * count - 1 - np.flatnonzero(np.diff(runs.value, prepend=0))
    order = _along_rings(following, firsts, owner)
    turns = order[x[order] != x[following[order]]]
    sides = np.bincount(owner[turns])[1:]
    ends = np.r_[0, np.cumsum(2 * sides + 1)]
    places = 2 * np.arange(len(turns)) + owner[turns] - 1
    corners = np.empty((ends[-1], 2), np.int32)
    corners[places, 0], corners[places + 1, 0] = x[turns], x[following[turns]]
    corners[places, 1] = corners[places + 1, 1] = head_y[turns]
    corners[ends[1:] - 1] = corners[ends[:-1]]
    return Outlines(corners, ends)


def _along_rings(following: np.ndarray, firsts: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """The edges of the rings through `firsts`, in order. Edges that lead to the next go together, as one stretch."""
    begins = np.r_[True, following[:-1] != np.arange(1, len(following))]
    begins[firsts] = True
    starts = np.flatnonzero(begins)
    lengths = np.diff(starts, append=len(following))
    # Doubling each stretch's jump finds how far it is from its ring's end in log(length) passes.
    jump, left = np.searchsorted(starts, following[starts + lengths - 1]), lengths.copy()
    firsts, owner = np.searchsorted(starts, firsts), owner[starts]
    jump[firsts], left[firsts] = firsts, 0
    for _ in range(int(np.bincount(owner).max()).bit_length()):
        left += left.take(jump)
        jump = jump.take(jump)
    left[firsts] = len(following)
    outer = np.flatnonzero(jump == firsts[owner - 1])
    outer = outer[np.argsort(owner[outer] * (len(following) + 1) - left[outer])]
    return ranges(starts[outer], lengths[outer])
