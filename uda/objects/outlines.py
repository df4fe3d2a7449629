"""The outlines of all of a tile's objects at once, along pixel edges."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from uda.objects.runs import Runs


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
    runs = runs[np.argsort(runs.value, kind="stable")]
    count, row = len(runs), runs.row
    # The left side of each run is an edge that points up, and its right side one that points down.
    x, is_right = np.r_[runs.column, runs.column + runs.length], np.arange(2 * count) >= count
    tail_y, head_y, owner = np.r_[row + 1, row], np.r_[row, row + 1], np.tile(runs.value.astype(np.int64), 2)
    # Along one line between rows, an object's heads and tails pair up from left to right. Where two of its pixels
    # meet at a corner, taking the left edge first shuts the gap, so that what lies behind it is a hole.
    width, height = int(np.ptp(x)) + 1, int(np.ptp(row)) + 2
    key = (owner * height * width + x) * 2 + is_right
    heads, tails = (np.argsort(key + y * (2 * width), kind="stable") for y in (head_y, tail_y))
    following = np.empty(2 * count, np.intp)
    following[heads] = tails

    firsts = np.flatnonzero(np.diff(runs.value, prepend=0))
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
    """The edges of the rings through `firsts`, in order. Doubling each edge's jump takes log(length) passes."""
    jump, steps = following.copy(), np.ones(len(following), np.intp)
    jump[firsts], steps[firsts] = firsts, 0
    sizes = np.bincount(owner)
    for _ in range(int(sizes.max()).bit_length()):
        steps += steps.take(jump)
        jump = jump.take(jump)
    outer = np.flatnonzero(jump == firsts[owner - 1])
    lengths = np.bincount(owner[outer])
    ends = lengths.cumsum()[owner[outer]]
    order = np.empty(len(outer), np.intp)
    order[ends - np.where(steps[outer], steps[outer], lengths[owner[outer]])] = outer
    return order
