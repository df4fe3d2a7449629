"""The dense model as a backend: its network, averaged over views, then decoded."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from uda.errors import UserError
from uda.imaging.network import padded
from uda.segment.backend import Objects
from uda.segment.card import ModelCard
from uda.segment.decoding import CENTRE, DOWN, FOREGROUND, MAPS, RIGHT, STRIDE, decode
from uda.segment.views import ORIENTATIONS, Orientation

GRID = 16


class Network(Protocol):
    threaded: bool

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, 3) uint8, with sides that are multiples of GRID → the maps, (4, H / 2, W / 2) float32."""


@dataclass
class DenseBackend:
    network: Network
    card: ModelCard
    grid: int = GRID

    def __post_init__(self) -> None:
        if tuple(self.card.outputs) != MAPS:
            raise UserError(f"Its network gives {', '.join(self.card.outputs)}, but must give {', '.join(MAPS)}.")
        self.threaded = self.network.threaded

    def find(self, pixels: np.ndarray, size: tuple[int, int]) -> Objects:
        image, others = padded(pixels, self.grid), ORIENTATIONS[1 : self.card.views]
        maps = self.network(image)
        if others:
            maps = sum((seen_as(view, self.network, image) for view in others), maps) / np.float32(self.card.views)
        scale = (STRIDE * size[0] / pixels.shape[0], STRIDE * size[1] / pixels.shape[1])
        return decode(maps, self.card.mask_threshold, size, scale)


def seen_as(view: Orientation, network: Network, image: np.ndarray) -> np.ndarray:
    """The maps from another view, turned back."""
    down, right = -1 if view.flip_y else 1, -1 if view.flip_x else 1
    image = image[::down, ::right]
    maps = network(np.ascontiguousarray(image.swapaxes(0, 1) if view.transpose else image))
    if view.transpose:
        maps = maps[[FOREGROUND, CENTRE, RIGHT, DOWN]].swapaxes(1, 2)
    return maps[:, ::down, ::right] * np.array([1, 1, down, right], np.float32)[:, None, None]
