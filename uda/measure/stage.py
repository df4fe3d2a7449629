"""Measuring each tile as soon as all its neighbours are known, which is a row or two of tiles later."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from uda.cores import ordered_map
from uda.imaging.rasters import Raster
from uda.imaging.windows import Decoded
from uda.measure.cells import CellGrower
from uda.measure.classifier import Classifier
from uda.measure.lens import Lens
from uda.measure.neighbours import NEAREST, search_radius, spacing_of
from uda.measure.rows import Rows
from uda.measure.signals import cell_signals, mean_signals
from uda.measure.surroundings import brown_counts
from uda.objects.nuclei import Mosaic, Nuclei

MOST_KEPT = 96 * 2**20  # bytes of decoded pixels, for tiles that wait for their cells; the rest are read again

Arrival = tuple[Nuclei, float]  # the tile that a mosaic was just given, and a row above which no later one reaches


@dataclass
class _Waiting:
    """Its nuclei stay in the mosaic's store meanwhile."""

    tile: int
    until: float  # the row down to which all nuclei must be known
    found: dict  # some fields of its rows
    pixels: Decoded | None


@dataclass(frozen=True)
class Measuring:
    raster: Raster
    mosaic: Mosaic
    no_rows: Rows  # if it has no signals, nothing is to be measured
    grower: CellGrower | None
    checks_brown: bool  # whether to see if the DAB lies outside the nuclei
    classing: tuple[Classifier, Lens] | None = None

    def rows(self, arrivals: Iterable[Arrival]) -> Iterator[Rows]:
        """In the order of the tiles."""
        waiting, known = deque[_Waiting](), -math.inf
        margin = max(search_radius(self.raster.pixel_size), self.grower.margin if self.grower else 0)
        margin = max(margin, self.classing[1].margin + self.classing[1].period if self.classing else 0)
        for nuclei, frontier in arrivals:
            if not len(nuclei := self.mosaic.admitted(nuclei)):
                continue
            tile, known = self.mosaic.last_tile, max(known, frontier)
            if not self.no_rows.signals:
                yield replace(self.no_rows, tile=tile, nuclei=nuclei, ids=self.mosaic.ids_of(tile))
                continue
            # Without cells the pixels are measured at once, while they are still decoded.
            found = {} if self.grower else self._stains(nuclei, mean_signals(nuclei, self.raster))
            self.mosaic.centres_of(tile, nuclei)
            waiting.append(_Waiting(tile, nuclei.runs.row[-1] + 1 + margin, found, self._kept(nuclei, waiting)))
            yield from self._release(waiting, known)
        yield from self._release(waiting, math.inf)

    def _kept(self, nuclei: Nuclei, waiting: Iterable[_Waiting]) -> Decoded | None:
        planes = self.raster.planes
        if (
            not self.grower
            or self.raster.markers
            or sum(each.pixels[2].nbytes for each in waiting if each.pixels) > MOST_KEPT
        ):
            return None
        return planes.windows.decoded(nuclei.runs.bounds(), planes.channels)

    def _stains(self, nuclei: Nuclei, signals: dict[str, np.ndarray]) -> dict:
        counts = brown_counts(nuclei, signals["dab"], self.raster) if self.checks_brown else (0, 0)
        return {"signals": signals, "brown_counts": counts}

    def _release(self, waiting: deque[_Waiting], known: float) -> Iterator[Rows]:
        ready = []
        while waiting and (first := waiting[0]).until <= known:
            centres = self.mosaic.centres_of(first.tile)
            first.found["spacing"] = spacing_of(centres, self.mosaic, self.raster.pixel_size)
            # A lone nucleus may yet get a nearer neighbour than it has.
            first.until = np.max(centres[:, 0] + np.nan_to_num(first.found["spacing"][NEAREST], nan=known + 1))
            if first.until <= known:
                ready.append(waiting.popleft())
        return ordered_map(self._finished, ready, threaded=bool(self.grower or self.classing))

    def _finished(self, waiting: _Waiting) -> Rows:
        nuclei, found = self.mosaic.store[waiting.tile], waiting.found
        if self.grower:
            if waiting.pixels:
                self.raster.planes.windows.recall(waiting.pixels)
            cells = self.grower.cells_of(nuclei, self.mosaic)
            signals = cell_signals(nuclei, cells, self.grower.membrane_width, self.raster)
            found = found | {"cells": cells} | self._stains(nuclei, signals)
        if self.classing:
            found = found | {"odds": self.classing[0].classify(nuclei, self.mosaic, self.classing[1])}
        return replace(self.no_rows, tile=waiting.tile, nuclei=nuclei, ids=self.mosaic.ids_of(waiting.tile), **found)
