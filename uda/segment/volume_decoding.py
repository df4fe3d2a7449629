"""From a stack's maps to nuclei in 3D, by the votes that decode a plane. Memory holds a few layers at a time."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain, repeat
from typing import IO

import cv2
import numpy as np

from uda.objects.runs import Runs

FRINGE = 0.15  # sites with such odds get an owner too, since outlines are drawn finer than sites are
BLUR = cv2.getGaussianKernel(5, 1.1).ravel().astype(np.float32)
FARTHEST_OFFSET, FARTHEST_VOTE, PEAK_SIDE = 12, 6, 5  # sites
LEAST_PEAK = 1.0  # about twenty votes in one place


class VotedVolume:
    def __init__(
        self, maps: Iterable[np.ndarray], layers: int, least_odds: float, least_score: float, file: IO[bytes]
    ) -> None:
        """`maps` are those of `SideViews`. They wait in `file` until all the centres are known."""
        self.layers, self.least_odds, self._file, self._shape = layers, least_odds, file, (0, 0)
        peaks = [np.empty((0, 4))]
        for layer, near in enumerate(_round_each(map(_blurred, _round_each(self._tallies(maps))))):
            highest = cv2.dilate(reduce(np.maximum, near), np.ones((PEAK_SIDE,) * 2, np.uint8))
            y, x = np.nonzero(near[len(near) // 2] >= np.maximum(highest, LEAST_PEAK))
            peaks.append(np.column_stack([np.full(len(y), layer), y, x, self._stored(layer)[1, y, x] / 255]))
        found = np.concatenate(peaks)
        self.centres, self.scores = found[found[:, 3] > least_score, :3], found[found[:, 3] > least_score, 3]

    def planes(self, depth: int, shape: tuple[int, int]) -> Iterator[Runs]:
        """The stack's own planes, whose values count the centres from 1."""
        from scipy.spatial import KDTree

        tree = KDTree(self.centres)
        for z in range(depth):
            place = min(max((z + 0.5) * self.layers / depth - 0.5, 0), self.layers - 1)
            below, above = (self._stored(int(each))[0] for each in (place, np.ceil(place)))
            odds = cv2.addWeighted(below, 1 - place % 1, above, place % 1, 0, dtype=cv2.CV_32F)
            voters, votes = self._votes(round(place), self._stored(round(place)), FRINGE)
            places, index = np.unique(np.ravel_multi_index(votes, (self.layers, *self._shape)), return_inverse=True)
            landings = np.column_stack(np.unravel_index(places, (self.layers, *self._shape)))
            owners = np.zeros(self._shape, np.float32)
            nearest = tree.query(landings, distance_upper_bound=FARTHEST_VOTE)[1]
            owners[voters] = ((nearest + 1) % (len(self.centres) + 1))[index]
            # Between two nuclei, single votes stray to the other one.
            owners = cv2.medianBlur(owners, 5).astype(np.int32)
            labels = cv2.resize(owners, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            yield Runs.of(labels * (cv2.resize(odds, shape[::-1]) > 255 * self.least_odds))

    def _tallies(self, maps: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The votes in each layer, as soon as no more can come."""
        waiting = defaultdict[int, np.ndarray](lambda: np.zeros(self._shape, np.float32))
        for layer, near in enumerate(_round_each(maps)):
            own, self._shape = near[len(near) // 2], near[0].shape[1:]
            odds = [cv2.convertScaleAbs(_blurred([each[index] for each in near]), alpha=255) for index in (0, 1)]
            offsets = np.rint(own[2:]).clip(-FARTHEST_OFFSET, FARTHEST_OFFSET) + FARTHEST_OFFSET
            stored = np.concatenate([odds, offsets.astype(np.uint8)])
            self._file.seek(layer * stored.size)
            self._file.write(stored.data)
            z, y, x = self._votes(layer, stored, self.least_odds)[1]
            for each in np.flatnonzero(np.bincount(z)).tolist():
                np.add.at(waiting[each].ravel(), (y * self._shape[1] + x)[z == each], np.float32(1))
            last = layer if layer == self.layers - 1 else layer - FARTHEST_OFFSET
            for done in range(max(layer - FARTHEST_OFFSET, 0), last + 1):
                yield waiting[done]
                del waiting[done]

    def _stored(self, layer: int) -> np.ndarray:
        self._file.seek(layer * (size := 5 * self._shape[0] * self._shape[1]))
        return np.frombuffer(self._file.read(size), np.uint8).reshape(5, *self._shape)

    def _votes(self, layer: int, stored: np.ndarray, least: float) -> tuple[tuple, tuple]:
        """The (y, x) of the sites whose odds are above `least`, and the (z, y, x) that they point at."""
        y, x = np.nonzero(stored[0] > 255 * least)
        axes = zip((layer, y, x), stored[2:, y, x].astype(np.intp), (self.layers, *self._shape), strict=True)
        return (y, x), tuple((own + offset - FARTHEST_OFFSET).clip(0, side - 1) for own, offset, side in axes)


def _round_each(layers: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Each layer amid the two on either side of it, which are empty beyond the ends."""
    layers = iter(layers)
    empty, reach = np.zeros_like(first := next(layers)), len(BLUR) // 2
    near = deque([empty] * reach + [first], len(BLUR))
    for layer in chain(layers, repeat(empty, reach)):
        near.append(layer)
        if len(near) == len(BLUR):
            yield list(near)


def _blurred(near: list[np.ndarray]) -> np.ndarray:
    return cv2.sepFilter2D(sum(each * weight for each, weight in zip(near, BLUR, strict=True)), -1, BLUR, BLUR)
