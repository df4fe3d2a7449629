"""From a calibrated image of any size to its nuclei, tile by tile."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from uda.console import say, track
from uda.cores import ordered_map
from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.imaging.calibration import Calibration
from uda.imaging.images import Window
from uda.imaging.rasters import Raster
from uda.imaging.tissue import is_glass, stained
from uda.objects.nuclei import Mosaic, Nuclei
from uda.objects.runs import Runs
from uda.segment.backend import Backend
from uda.segment.card import ModelCard
from uda.segment.predictor import Predictor
from uda.segment.scale import USUAL_DIAMETER, Scale, scale_by_nuclei, zoom_for_pixel_size
from uda.segment.tiling import Tile, plan_tiles

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions

SMALLEST_AREA = 8
# Two tiles may place one nucleus on different sides of their seam, so both look this far across it.
SEAM_SLACK = 6
LEAST_SHARE_UNCOVERED = 0.6
OVERRULING_SCORE = 0.95  # so sure a nucleus is kept even where the survey saw ink


class InstancePredictor(Predictor):
    def __init__(self, card: ModelCard, backend: Backend) -> None:
        super().__init__(card, backend.threaded)
        self.backend = backend

    def predict(self, image: np.ndarray, pixel_size: float | None = None) -> np.ndarray:
        return self.find_nuclei(self.raster(image, pixel_size)).labels()

    def zoom_for(self, pixel_size: float | None) -> float:
        """By the pixel size alone. A model whose target stated none works as if at 40×."""
        if not pixel_size:
            return self.card.zoom
        own = self.pixel_size or PIXEL_SIZE_AT_40X * self.card.zoom
        return zoom_for_pixel_size(pixel_size, own, takes_any_scale=bool(self.card.diameter)) * self.card.zoom

    def scale_of(self, calibration: Calibration, diameter: float | None = None) -> Scale:
        """By `diameter`, else by the pixel size, else by the survey."""
        usual = self.card.diameter
        if diameter:
            return Scale((usual or USUAL_DIAMETER) / diameter, diameter)
        zoom = self.zoom_for(calibration.pixel_size)
        return scale_by_nuclei(calibration, usual, zoom) if usual else Scale(zoom, calibration.diameter)

    def find_nuclei(self, raster: Raster, zoom: float | None = None, least_score: float | None = None) -> Mosaic:
        mosaic = Mosaic(raster.shape)
        for _ in self.fill(mosaic, raster, zoom or self.scale_of(raster.calibration).zoom, None, least_score):
            pass
        return mosaic

    def fill(
        self,
        mosaic: Mosaic,
        raster: Raster,
        zoom: float,
        regions: "Regions | None" = None,
        least_score: float | None = None,
        title: str = "",
    ) -> Iterator[Nuclei]:
        """Add each tile's nuclei to `mosaic` and yield them, beginning with any that its store already holds."""
        height, width = (max(1, round(side * zoom)) for side in raster.shape)
        tiles = plan_tiles((height, width), self.card.tile, self.card.tile_margin, self.backend.grid)
        to_native = np.tile(np.divide(raster.shape, (height, width)), 2)
        least = self.card.score_threshold if least_score is None else least_score

        def segment(tile: Tile) -> tuple[Window, Nuclei | None]:
            top, left, bottom, right = (to_native * tile.window).round().astype(int).tolist()
            window = top, left, bottom, right
            return window, self._segment(raster, tile, window, regions, least)

        done = 0
        for index, nuclei in mosaic.replay():
            done = index + 1
            yield nuclei
        if done:
            say(f"{title}: going on after tile {done:,} of {len(tiles):,}")
        indices, results = range(done, len(tiles)), ordered_map(segment, tiles[done:], self.threaded)
        for index, (window, found) in zip(track(indices, title) if title else indices, results, strict=True):
            if found and len(nuclei := _new_nuclei(found, window, mosaic)):
                mosaic.add(index, nuclei)
                yield nuclei

    def _segment(
        self, raster: Raster, tile: Tile, window: Window, regions: "Regions | None", least_score: float
    ) -> Nuclei | None:
        """A tile's nuclei, counted from its window's corner, before the tiles before it have had their say."""
        size = (window[2] - window[0], window[3] - window[1])
        if 0 in size or (regions and not regions.reach(window)) or is_glass(raster, window):
            return None
        pixels = raster.without_black_margins(raster.read(window, tile.size), window)
        if not (allowed := stained(pixels)).any():
            return None
        pixels = pixels if self.card.is_balanced else raster.unbalanced().read(window, tile.size)
        labels, scores = self.backend.find(self._as_trained(pixels, raster), size)
        found = Nuclei(Runs.of(labels).largest_pieces(), scores)
        runs, (y, x) = found.runs, found.centre
        slack = np.array([-1, -1, 1, 1]) * SEAM_SLACK
        top, left, bottom, right = (np.subtract(tile.core, tile.window[:2] * 2) + slack) * size[0] / tile.size[0]
        kept = (scores > least_score) & (found.area >= SMALLEST_AREA)
        kept &= (y >= top) & (x >= left) & (y < bottom) & (x < right)
        kept &= 2 * runs.totals(_on_stain(runs, allowed, size) * runs.length, len(found)) > found.area
        kept &= ~raster.is_excluded(y + window[0], x + window[1]) | (scores > OVERRULING_SCORE)
        if regions:
            kept &= regions.contain(y + window[0], x + window[1])
        return found.only(kept)


def _on_stain(runs: Runs, allowed: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Of each run. A vesicular nucleus can be as clear as glass inside, so a stained rim is enough."""
    row, column, length = runs.row * len(allowed) // size[0], runs.column, runs.length
    first, middle, last = (
        allowed[row, (column + along) * allowed.shape[1] // size[1]] for along in (0, length // 2, length - 1)
    )
    return middle | (first & last)


def _new_nuclei(nuclei: Nuclei, window: Window, mosaic: Mosaic) -> Nuclei:
    """A nucleus that lies largely on earlier ones was seen from both sides of a seam. Others give way to them."""
    if len(taken := mosaic.runs_in(window)):
        runs = nuclei.runs
        is_touched = (np.bincount(runs.value[taken.meetings(runs)[1]], minlength=len(nuclei) + 1) > 0)[runs.value]
        cut = runs[np.flatnonzero(is_touched)].without(taken).largest_pieces()
        rest = Nuclei(Runs.joined([runs[np.flatnonzero(~is_touched)], cut]), nuclei.score)
        nuclei = rest.only(rest.area >= np.maximum(SMALLEST_AREA, LEAST_SHARE_UNCOVERED * nuclei.area))
    return replace(nuclei, runs=nuclei.runs.shifted(*window[:2]))
