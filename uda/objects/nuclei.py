"""The nuclei of one image, kept tile by tile so that memory need not grow with the image."""

from collections import defaultdict
from collections.abc import Callable, Iterator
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
    """The nuclei of one tile, or their cells, in the image's coordinates. They are numbered 1…n."""

    runs: Runs
    score: np.ndarray
    are_connected: bool = True  # whether each is surely 4-connected; if not, its outline is its largest piece's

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
        return trace(self.runs if self.are_connected else self.runs.largest_pieces())

    def only(self, kept: np.ndarray) -> "Nuclei":
        runs = self.runs.with_values((kept.cumsum() * kept)[self.runs.value - 1])
        return Nuclei(runs, self.score[kept], self.are_connected)


class TileStore(Protocol):
    """A dict, or a journal on disk."""

    def __iter__(self) -> Iterator[int]: ...

    def __getitem__(self, tile: int, /) -> Nuclei: ...

    def __setitem__(self, tile: int, nuclei: Nuclei, /) -> None: ...


def _buckets(window: Window) -> Iterator[tuple[int, ...]]:
    top, left, bottom, right = window
    return product(*(range(low // BUCKET, -(-high // BUCKET)) for low, high in ((top, bottom), (left, right))))


class Mosaic:
    """Objects that do not overlap. Unless they bring ids, they get 1…n in the order in which their tiles were added."""

    def __init__(self, shape: tuple[int, int], store: TileStore | None = None, least_area: float = 0) -> None:
        self.shape, self.least_area, self.count, self.largest_id, self.last_tile = shape, least_area, 0, 0, -1
        self.store: TileStore = {} if store is None else store
        self._centres: dict[int, np.ndarray] = {}
        self._ids: dict[int, np.ndarray | range] = {}
        self._tiles_at: dict[tuple[int, ...], list[int]] = defaultdict(list)

    def admitted(self, nuclei: Nuclei) -> Nuclei:
        """Those that `add` takes."""
        return nuclei.only(nuclei.area >= self.least_area) if self.least_area else nuclei

    def add(self, tile: int, nuclei: Nuclei, ids: np.ndarray | None = None) -> None:
        if len(admitted := self.admitted(nuclei)):
            self.store[tile] = admitted
            self._index(tile, admitted, None if ids is None else ids[nuclei.area >= self.least_area])

    def replay(self) -> Iterator[tuple[int, Nuclei]]:
        """Take in what the store already holds."""
        for tile in self.store:
            nuclei = self.store[tile]
            self._index(tile, nuclei)
            yield tile, nuclei

    def _index(self, tile: int, nuclei: Nuclei, ids: np.ndarray | None = None) -> None:
        self._ids[tile] = range(self.count + 1, self.count + len(nuclei) + 1) if ids is None else ids
        for bucket in _buckets(nuclei.runs.bounds()):
            self._tiles_at[bucket].append(tile)
        self.count, self.last_tile = self.count + len(nuclei), tile
        self.largest_id = max(self.largest_id, int(self._ids[tile][-1]))

    def ids_of(self, tile: int) -> np.ndarray:
        """They rise within a tile."""
        ids = self._ids[tile]
        return np.arange(ids.start, ids.stop) if isinstance(ids, range) else ids

    def centres_of(self, tile: int, nuclei: Nuclei | None = None) -> np.ndarray:
        """(N, 2) as (y, x), kept from then on. Who has the tile's `nuclei` at hand saves reading them."""
        if tile not in self._centres:
            self._centres[tile] = np.column_stack((nuclei or self.store[tile]).centre)
        return self._centres[tile]

    def _tiles_in(self, window: Window) -> set[int]:
        return {tile for bucket in _buckets(window) for tile in self._tiles_at.get(bucket, ())}

    def centres_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Those in a box, whose corners are (y, x)."""
        window = tuple(np.r_[low, high + 1].clip(0, np.tile(self.shape, 2)).astype(int).tolist())
        centres = np.concatenate([self.centres_of(tile) for tile in self._tiles_in(window)])
        is_inside = (centres >= low) & (centres <= high)
        return centres[is_inside[:, 0] & is_inside[:, 1]]

    def runs_in(self, window: Window, step: int = 1, values: Callable[[int], np.ndarray] | None = None) -> Runs:
        """The runs of a window, at every `step`th pixel, counted from its corner. `values` stand for a tile's ids."""
        parts = []
        for tile in self._tiles_in(window):
            runs = self.store[tile].runs.within(window).shifted(-window[0], -window[1])
            runs = runs.every(step) if step > 1 else runs
            parts.append(runs.with_values((values or self.ids_of)(tile)[runs.value - 1]))
        return Runs.joined(parts)

    def labels(self, window: Window | None = None, step: int = 1, dtype: type = np.int32) -> np.ndarray:
        """The label image of a window, or of the whole image, at every `step`th pixel."""
        top, left, bottom, right = window = window or (0, 0, *self.shape)
        return self.runs_in(window, step).paint((-((top - bottom) // step), -((left - right) // step)), dtype)

    def whole(self) -> Nuclei:
        """The objects of all tiles as one group, for a mosaic that numbers them itself."""
        return Nuclei(self.runs_in((0, 0, *self.shape)), self.scores())

    def scores(self) -> np.ndarray:
        return np.concatenate([np.empty(0), *(self.store[tile].score for tile in self._ids)])
