"""The nuclei of one image, stored so that memory grows with their number and not with the image."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uda.io.rasters import Window

INDEX_CELL = 256


@dataclass(frozen=True, slots=True)
class Nucleus:
    top: int
    left: int
    height: int
    width: int
    bits: bytes
    score: float
    intensity: float  # mean haematoxylin density, or mean stretched fluorescence from 0 to 1

    @classmethod
    def from_mask(cls, top: int, left: int, mask: np.ndarray, score: float, intensity: float) -> "Nucleus":
        return cls(top, left, mask.shape[0], mask.shape[1], np.packbits(mask).tobytes(), score, intensity)

    @property
    def mask(self) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=self.height * self.width)
        return bits.reshape(self.height, self.width).view(bool)

    @property
    def window(self) -> Window:
        return self.top, self.left, self.top + self.height, self.left + self.width


def _cells(window: Window) -> Iterator[tuple[int, int]]:
    top, left, bottom, right = window
    for row in range(top // INDEX_CELL, (bottom - 1) // INDEX_CELL + 1):
        for column in range(left // INDEX_CELL, (right - 1) // INDEX_CELL + 1):
            yield row, column


class Nuclei:
    """Nuclei that do not overlap. The label of each is its position in `items`, plus one."""

    def __init__(self, shape: tuple[int, int], pixel_size: float | None = None) -> None:
        self.shape, self.pixel_size = shape, pixel_size
        self.items: list[Nucleus] = []
        self._index: dict[tuple[int, int], list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self.items)

    def add(self, nucleus: Nucleus) -> None:
        for cell in _cells(nucleus.window):
            self._index[cell].append(len(self.items))
        self.items.append(nucleus)

    def labels(self, window: Window | None = None, step: int = 1) -> np.ndarray:
        """The label image of a window, or of the whole image, at every `step`th pixel."""
        top, left, bottom, right = window = window or (0, 0, *self.shape)
        labels = np.zeros((-((top - bottom) // step), -((left - right) // step)), np.int32)
        for index in {index for cell in _cells(window) for index in self._index.get(cell, ())}:
            nucleus = self.items[index]
            row, column = max(-((top - nucleus.top) // step), 0), max(-((left - nucleus.left) // step), 0)
            mask = nucleus.mask[top + row * step - nucleus.top :: step, left + column * step - nucleus.left :: step]
            part = labels[row : row + mask.shape[0], column : column + mask.shape[1]]
            part[mask[: part.shape[0], : part.shape[1]]] = index + 1
        return labels
