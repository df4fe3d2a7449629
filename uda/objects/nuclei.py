"""The nuclei of one image, kept tile by tile so that memory need not grow with the image."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Protocol

import numpy as np

from uda.imaging.images import Window
from uda.objects.outlines import Outlines, trace
from uda.objects.runs import Runs

BUCKET = 1024


@dataclass(frozen=True)
class Nuclei:
    """The nuclei of one tile, in the image's coordinates. Each is 4-connected, and they are numbered 1…n."""

    runs: Runs
    score: np.ndarray

    def __len__(self) -> int:
        return len(self.score)

    @cached_property
    def area(self) -> np.ndarray:
        return self.runs.totals(self.runs.length, len(self))

    @cached_property
    def centre(self) -> tuple[np.ndarray, np.ndarray]:
        """Each centroid as (y, x), where a pixel's centre is at + 0.5."""
        runs, length = self.runs, self.runs.length
        y, x = (runs.totals(length * middle, len(self)) for middle in (runs.row + 0.5, runs.column + length / 2))
        return y / np.maximum(self.area, 1), x / np.maximum(self.area, 1)

    @cached_property
    def outlines(self) -> Outlines:
        return trace(self.runs)

    def only(self, kept: np.ndarray) -> "Nuclei":
        runs = self.runs.with_values((kept.cumsum() * kept)[self.runs.value - 1])
        return Nuclei(runs, self.score[kept])


class TileStore(Protocol):
    """A dict, or a journal on disk."""

    def __iter__(self) -> Iterator[int]: ...

    def __getitem__(self, tile: int, /) -> Nuclei: ...

    def __setitem__(self, tile: int, nuclei: Nuclei, /) -> None: ...


def _buckets(window: Window) -> Iterator[tuple[int, ...]]:
    top, left, bottom, right = window
    return product(*(range(low // BUCKET, -(-high // BUCKET)) for low, high in ((top, bottom), (left, right))))


class Mosaic:
    """Nuclei that do not overlap, labelled 1…n in the order in which their tiles were added."""

    def __init__(self, shape: tuple[int, int], store: TileStore | None = None) -> None:
        self.shape, self.count = shape, 0
        self.store: TileStore = {} if store is None else store
        self._counts_before: dict[int, int] = {}
        self._tiles_at: dict[tuple[int, ...], list[int]] = defaultdict(list)

    def add(self, tile: int, nuclei: Nuclei) -> None:
        self.store[tile] = nuclei
        self._index(tile, nuclei)

    def replay(self) -> Iterator[tuple[int, Nuclei]]:
        """Take in what the store already holds."""
        for tile in self.store:
            nuclei = self.store[tile]
            self._index(tile, nuclei)
            yield tile, nuclei

    def _index(self, tile: int, nuclei: Nuclei) -> None:
        for bucket in _buckets(nuclei.runs.bounds()):
            self._tiles_at[bucket].append(tile)
        self._counts_before[tile] = self.count
        self.count += len(nuclei)

    def runs_in(self, window: Window, step: int = 1) -> Runs:
        """The runs of a window, at every `step`th pixel, counted from its corner."""
        parts = []
        for tile in {tile for bucket in _buckets(window) for tile in self._tiles_at.get(bucket, ())}:
            runs = self.store[tile].runs.within(window).shifted(-window[0], -window[1])
            runs = runs.every(step) if step > 1 else runs
            parts.append(runs.with_values(runs.value + self._counts_before[tile]))
        return Runs.joined(parts)

    def labels(self, window: Window | None = None, step: int = 1, dtype: type = np.int32) -> np.ndarray:
        """The label image of a window, or of the whole image, at every `step`th pixel."""
        top, left, bottom, right = window = window or (0, 0, *self.shape)
        return self.runs_in(window, step).paint((-((top - bottom) // step), -((left - right) // step)), dtype)

    def scores(self) -> np.ndarray:
        return np.concatenate([np.empty(0), *(self.store[tile].score for tile in self._counts_before)])
