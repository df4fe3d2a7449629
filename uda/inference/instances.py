"""From an image of any size to its nuclei."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from uda.appearance import Appearance
from uda.appearance.stains import GLASS, in_black_ink, is_soot, tissue
from uda.console import say, track
from uda.cores import ordered_map
from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.errors import UserError
from uda.inference.backend import Backend
from uda.inference.card import ModelCard
from uda.inference.predictor import Predictor
from uda.inference.scale import GOOD_SIZES, REDUCED_TO, estimate_diameter
from uda.inference.tiling import Tile, plan_tiles
from uda.io.images import resize_labels
from uda.io.nuclei import Mosaic, Nuclei
from uda.io.rasters import Raster, Slide
from uda.io.runs import Runs, Window
from uda.io.tables import distinct

if TYPE_CHECKING:
    from uda.io.annotations.regions import Regions

LARGEST_RESCALING, LARGEST_GUESS = 8, 4
USUAL_DIAMETER, SMALLEST_DIAMETER = 23, 3.5
GLIMPSE = 128
SMALLEST_AREA = 8
# Two tiles may place one nucleus on different sides of their seam, so both look this far across it.
SEAM_SLACK = 6
LEAST_SHARE_UNCOVERED = 0.6


@dataclass(frozen=True)
class _Sighting:
    """What one tile found, before the tiles before it have had their say."""

    window: Window
    nuclei: Nuclei  # counted from the window's corner
    stains: dict[str, np.ndarray]  # of each pixel of those nuclei


@dataclass(frozen=True)
class Wanted:
    """Which nuclei count, and what is measured in them."""

    regions: "Regions | None" = None  # those centred in these
    least_score: float | None = None  # in place of the model's own
    measured: Appearance | None = None

    def columns(self, raster: Raster) -> list[str]:
        return (
            [*self.measured.measures, *distinct([f"mean_{name}" for name in raster.channels])] if self.measured else []
        )


EVERYTHING = Wanted()


class Scale(NamedTuple):
    zoom: float  # how much an image is enlarged before the model sees it
    note: str = ""  # what was assumed or estimated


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
        if not 1 / LARGEST_RESCALING <= (ratio := pixel_size / own) <= LARGEST_RESCALING:
            raise UserError(
                f"{pixel_size:g} µm a pixel is over {LARGEST_RESCALING} times off the model's "
                f"{own:g}. Give the right value with --pixel-size."
            )
        return (1.0 if abs(np.log(ratio)) < (0.22 if self.card.diameter else 0.05) else ratio) * self.card.zoom

    def scale_of(self, raster: Raster, diameter: float | None = None) -> Scale:
        """By `diameter`, else by the pixel size, else by estimate.

        Cultured nuclei can be far wider than sectioned ones, so in fluorescence an estimate checks the pixel size.
        """
        usual, zoom = self.card.diameter, 1.0 if diameter else self.zoom_for(raster.pixel_size)
        if diameter:
            return Scale((usual or USUAL_DIAMETER) / diameter)
        if raster.pixel_size and not (usual and raster.fluorescent):
            return Scale(zoom)
        if not usual:
            return Scale(zoom, "no pixel size, so its native scale is taken to be the training target's")
        found = estimate_diameter(partial(self._objects, raster.fluorescent), raster, usual)
        if not found:
            return Scale(zoom)
        if found < SMALLEST_DIAMETER:
            raise UserError(f"its nuclei are about {found:.0f} px wide, too few to outline. Give a finer image.")
        (least, most), size = GOOD_SIZES, found / usual
        if not least <= size * zoom <= most:
            zoom = REDUCED_TO / size if size > most else 1.0 if size >= least else min(1 / size, LARGEST_GUESS)
        return Scale(zoom, f"about {found:.0f} px wide, seen at {zoom:.2g}×")

    def _objects(self, fluorescent: bool, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, scores = self.backend.find(self._as_trained(pixels, fluorescent), pixels.shape[:2])
        areas = Nuclei(Runs.of(labels), scores).area
        return areas[areas >= SMALLEST_AREA], scores[areas >= SMALLEST_AREA]

    def find_nuclei(self, raster: Raster, zoom: float | None = None) -> Mosaic:
        mosaic = Mosaic(raster.shape)
        for _ in self.fill(mosaic, raster, zoom=zoom):
            pass
        return mosaic

    def fill(
        self,
        mosaic: Mosaic,
        raster: Raster,
        zoom: float | None = None,
        wanted: Wanted = EVERYTHING,
        title: str = "",
    ) -> Iterator[Nuclei]:
        """Add each tile's nuclei to `mosaic` and yield them, beginning with any that its store already holds."""
        zoom = zoom or self.scale_of(raster).zoom
        height, width = (max(1, round(side * zoom)) for side in raster.shape)
        tiles = plan_tiles((height, width), self.card.tile, self.card.tile_margin, self.backend.grid)
        to_native = np.tile(np.divide(raster.shape, (height, width)), 2)

        def look(tile: Tile) -> _Sighting | None:
            top, left, bottom, right = (to_native * tile.window).round().astype(int).tolist()
            return self._look(raster, tile, (top, left, bottom, right), wanted)

        done = 0
        for index, nuclei in mosaic.replay():
            done = index + 1
            yield nuclei
        if done:
            say(f"{title}: going on after tile {done:,} of {len(tiles):,}")
        indices = range(done, len(tiles))
        sightings = ordered_map(look, tiles[done:], self.threaded)
        for index, sighting in zip(track(indices, title) if title else indices, sightings, strict=True):
            if sighting and len(nuclei := _new_nuclei(sighting, mosaic)):
                mosaic.add(index, nuclei)
                yield nuclei

    def _look(self, raster: Raster, tile: Tile, window: Window, wanted: Wanted) -> _Sighting | None:
        size, regions = (window[2] - window[0], window[3] - window[1]), wanted.regions
        if 0 in size or (regions and not regions.reach(window)) or _is_glass(raster, window):
            return None
        pixels = raster.read(window, tile.size)
        allowed = tissue(255 - pixels if raster.fluorescent else pixels, raster.fluorescent)
        if not allowed.any():
            return None
        labels, scores = self.backend.find(self._as_trained(pixels, raster.fluorescent), size)
        found = Nuclei(Runs.of(labels).largest_pieces(), scores)
        runs, (y, x) = found.runs, found.centre
        slack = np.array([-1, -1, 1, 1]) * SEAM_SLACK
        top, left, bottom, right = (np.subtract(tile.core, tile.window[:2] * 2) + slack) * size[0] / tile.size[0]
        on_tissue = _on_tissue(runs, resize_labels(allowed.view(np.uint8), *size))
        least_score = self.card.score_threshold if wanted.least_score is None else wanted.least_score
        kept = (scores > least_score) & (found.area >= SMALLEST_AREA)
        kept &= (y >= top) & (x >= left) & (y < bottom) & (x < right)
        kept &= 2 * runs.totals(on_tissue * runs.length, len(found)) > found.area
        middles = (np.column_stack([y, x]) * np.divide(tile.size, size)).astype(int)
        kept &= ~is_soot(pixels[middles[:, 0], middles[:, 1]], pixels)
        if not raster.fluorescent:
            kept &= ~in_black_ink(middles, pixels)
        if regions:
            kept &= regions.contain(y + window[0], x + window[1])
        if not len(found := found.only(kept)):
            return None
        if not wanted.measured:
            return _Sighting(window, found, {})
        native = pixels if size == tile.size else raster.read(window)
        values = _values_at(found.runs.pixels(size[1]), native, raster, window, wanted.measured)
        return _Sighting(window, found, dict(zip(wanted.columns(raster), values, strict=True)))


def _values_at(
    places: np.ndarray, pixels: np.ndarray, raster: Raster, window: Window, look: Appearance
) -> list[np.ndarray]:
    """A row for each stain and then each channel, at those flat indices of the window's own `pixels`."""
    shown = pixels.reshape(-1, 3).take(places, axis=0)[None]
    shown = 255 - shown if raster.fluorescent else shown
    values = [measure(shown) for measure in look.measures.values()]
    if raster.channels:
        stored = raster.read_channels(window).reshape(-1, len(raster.channels)).take(places, axis=0)
        values += list(np.nan_to_num(stored, posinf=0, neginf=0).T[:, None])
    return values


def _on_tissue(runs: Runs, allowed: np.ndarray) -> np.ndarray:
    """Of each run. A vesicular nucleus can be as clear as glass inside, so a stained rim is enough."""
    first, middle, last = (allowed[runs.row, runs.column + along] for along in (0, runs.length // 2, runs.length - 1))
    return middle | (first & last)


def _is_glass(raster: Raster, window: Window) -> bool:
    """A slide's pyramid shows that for a fraction of the cost of decoding it."""
    has_pyramid = isinstance(raster, Slide) and len(raster.steps) > 1 and not raster.fluorescent
    return has_pyramid and bool(raster.read(window, (GLIMPSE, GLIMPSE)).min() >= GLASS)


def _new_nuclei(sighting: _Sighting, mosaic: Mosaic) -> Nuclei:
    """A nucleus that lies largely on earlier ones was seen from both sides of a seam. Others give way to them."""
    nuclei, taken = sighting.nuclei, mosaic.runs_in(sighting.window)
    if len(taken):
        rest = Nuclei(nuclei.runs.without(taken).largest_pieces(), nuclei.score)
        nuclei = rest.only(rest.area >= np.maximum(SMALLEST_AREA, LEAST_SHARE_UNCOVERED * nuclei.area))
    runs, packed = nuclei.runs, nuclei.runs.packed(sighting.nuclei.runs)
    stains = {name: runs.totals(packed.sums(row), len(nuclei)) / nuclei.area for name, row in sighting.stains.items()}
    return replace(nuclei, runs=runs.shifted(*sighting.window[:2]), stains=stains)
