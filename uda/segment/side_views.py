"""The dense model's maps of a z-stack, averaged over slices along its three axes, a slab at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from uda.cores import ordered_map
from uda.imaging.images import resize
from uda.imaging.network import padded
from uda.segment.decoding import CENTRE, DOWN, FOREGROUND, OFFSET_UNIT, RIGHT, STRIDE
from uda.segment.dense import GRID, Network, seen_as
from uda.segment.views import ORIENTATIONS

SLAB, MARGIN = 40, 12  # layers of sites; a margin is about a nucleus high
STEPS = np.array([16, 16, 32, 32], np.float32)[:, None, None]  # to a unit of each map, while it waits in 8 bits
_ODDS = (1 / (1 + np.exp(-np.arange(256, dtype=np.uint8).view(np.int8) / STEPS[FOREGROUND, 0]))).astype(np.float32)


@dataclass(frozen=True)
class SideViews:
    network: Network
    read: Callable[[int], np.ndarray]  # a plane as the model sees it, in grey, with sides that are even
    depth: int
    layers: int  # of sites, so many that nuclei are as high as they are wide

    def maps(self) -> Iterator[np.ndarray]:
        """Each layer as (5, h, w): the odds of foreground, the centredness, and the way to the centre as z, y, x."""
        planes: dict[int, np.ndarray] = {}
        for first in range(0, self.layers, SLAB):
            past = min(first + SLAB, self.layers)
            low, high = (self._plane_at(layer) for layer in (first - MARGIN, past + MARGIN))
            needed = range(max(int(low), 0), min(int(high) + 2, self.depth))
            planes = {z: planes[z] for z in needed if z in planes}
            missing = [z for z in needed if z not in planes]
            planes |= zip(missing, ordered_map(self.read, missing), strict=True)
            yield from self._slab(planes, first, past)

    def _slab(self, planes: dict[int, np.ndarray], first: int, past: int) -> Iterator[np.ndarray]:
        fronts = self._upright(planes, first, past, np.asarray).transpose(2, 1, 0, 3)
        sides = self._upright(planes, first, past, cv2.transpose).transpose(2, 1, 3, 0)
        tops = ordered_map(partial(self._level, planes), range(first, past), self.network.threaded)
        return map(_averaged, tops, fronts, sides)

    def _plane_at(self, layer: float) -> float:
        return (layer + 0.5) * self.depth / self.layers - 0.5

    def _run(self, pixels: np.ndarray, index: int) -> np.ndarray:
        """Neighbouring slices are blended later, so turning each another way evens out the network's whims for free."""
        image, view = padded(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), GRID), ORIENTATIONS[index % len(ORIENTATIONS)]
        maps = seen_as(view, self.network, image)[:, : pixels.shape[0] // STRIDE, : pixels.shape[1] // STRIDE]
        return np.rint(maps * STEPS).clip(-127, 127).astype(np.int8)

    def _level(self, planes: dict[int, np.ndarray], layer: int) -> np.ndarray:
        z, share = divmod(min(max(self._plane_at(layer), 0), self.depth - 1), 1)
        return self._run(cv2.addWeighted(planes[int(z)], 1 - share, planes[int(z) + (share > 0)], share, 0), layer)

    def _upright(self, planes: dict[int, np.ndarray], first: int, past: int, turn: Callable) -> np.ndarray:
        """(slices, 4, layers, width): of the slice through each row of sites of the turned planes."""
        slices = np.stack([resize(each, len(each) // STRIDE, each.shape[1]) for each in map(turn, planes.values())], 1)
        top, step = self._plane_at(first - MARGIN - 0.5 + 0.5 / STRIDE), self.depth / self.layers / STRIDE
        to_planes = np.array([(1, 0, 0), (0, step, top - min(planes))])
        size, flags = (slices.shape[2], STRIDE * (past - first + 2 * MARGIN)), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

        def run(index: int) -> np.ndarray:
            # Mirrored at the stack's ends, a nucleus that they cut still has a centre.
            pixels = cv2.warpAffine(slices[index], to_planes, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
            return self._run(pixels, index)[:, MARGIN:-MARGIN]

        return np.array(list(ordered_map(run, range(len(slices)), self.network.threaded)))


def _averaged(*views: np.ndarray) -> np.ndarray:
    """Each axis lies in two of the views, which count by how surely they see a nucleus there."""
    top, front, side = views = tuple(map(np.ascontiguousarray, views))
    odds = [[cv2.LUT(view[index].view(np.uint8), _ODDS) for view in views] for index in (FOREGROUND, CENTRE)]
    above, before, beside = odds[0]
    ways = (
        (before, front[DOWN], beside, side[DOWN]),
        (above, top[DOWN], beside, side[RIGHT]),
        (above, top[RIGHT], before, front[RIGHT]),
    )
    unit = np.float32(OFFSET_UNIT) / STEPS[DOWN].item()
    offsets = [(one * its + other * theirs) / (one + other) * unit for one, its, other, theirs in ways]
    return np.array([*(sum(each) / 3 for each in odds), *offsets])
