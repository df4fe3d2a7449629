"""The stains, or the fluorescent signals, in each nucleus and in the parts of its cell."""

from collections.abc import Iterable, Sequence

import numpy as np

from uda.imaging.rasters import Raster
from uda.io.tables import distinct
from uda.measure.scoring import CELL, CYTOPLASM, MEMBRANE
from uda.measure.sums import zone_sums
from uda.objects.cells import rims, small_dtype
from uda.objects.nuclei import Nuclei

MARKER = "mean_"


def signal_names(raster: Raster, with_cells: bool = False) -> list[str]:
    calibration = raster.calibration
    own = ["intensity"] if calibration.light.fluorescent else calibration.stains.amounts(np.zeros((1, 1, 3), np.uint8))
    names = [*own, *distinct([MARKER + name for name in raster.markers])]
    return names + [f"{part}_{name}" for part in (CELL, CYTOPLASM, MEMBRANE) * with_cells for name in names]


def stain_amounts(raster: Raster, stored: np.ndarray) -> dict[str, np.ndarray]:
    return raster.calibration.stains.amounts(raster.calibration.light.scale(stored))


def _channels(raster: Raster) -> Sequence[int]:
    return range(len(raster.markers)) if raster.markers else raster.planes.channels


def _planes(raster: Raster, stored: np.ndarray) -> Iterable[np.ndarray]:
    """Fluorescence keeps its stored values, so that images can be compared."""
    return stored.transpose(2, 0, 1) if raster.calibration.light.fluorescent else stain_amounts(raster, stored).values()


def _by_name(raster: Raster, of_planes: Iterable[np.ndarray]) -> list[np.ndarray]:
    """In the order of the names, where `intensity` is one of the markers again."""
    found = list(of_planes)
    return [found[raster.planes.channels[0]], *found] if raster.markers else found


def mean_signals(nuclei: Nuclei, raster: Raster) -> dict[str, np.ndarray]:
    """Only the nuclei's own pixels are balanced and unmixed."""
    top, left, _, right = window = nuclei.runs.bounds()
    runs = nuclei.runs.shifted(-top, -left)
    stored, firsts = raster.planes.windows.read(window, _channels(raster)), runs.length.cumsum() - runs.length
    inside = stored.reshape(-1, stored.shape[2]).take(runs.pixels(right - left), axis=0)[None]
    sums = (np.add.reduceat(each.ravel(), firsts, dtype=np.float32) for each in _planes(raster, inside))
    means = _by_name(raster, (runs.totals(each, len(nuclei)) / nuclei.area for each in sums))
    return dict(zip(signal_names(raster), means, strict=True))


def cell_signals(nuclei: Nuclei, cells: Nuclei, membrane_width: int, raster: Raster) -> dict[str, np.ndarray]:
    """The cytoplasm is the cell less its nucleus, and the membrane is its outer band. An empty one has no mean."""
    count, (top, left, bottom, right) = len(nuclei), (window := raster.around(cells.runs.bounds(), 1))
    zones, inner = (
        each.runs.shifted(-top, -left).paint((bottom - top, right - left), small_dtype(3 * count + 2))
        for each in (cells, nuclei)
    )
    # Each cell is 3 × its number, plus 1 in its membrane or 2 in its nucleus, so that one pass sums them all.
    part = np.maximum((rims(zones, membrane_width) & (zones > 0)).view(np.uint8), 2 * (inner > 0).view(np.uint8))
    stored = raster.planes.windows.read(window, _channels(raster))

    def planes_of(rows: slice) -> list[np.ndarray | int]:
        """The first is for the areas."""
        return [1, *_planes(raster, stored[rows])]

    sums = zone_sums(3 * zones + part, 3 * count + 3, planes_of)
    rest, membrane, nucleus = sums[:, 3:].reshape(-1, count, 3).transpose(2, 0, 1)
    areas, *totals = np.stack([nucleus, nucleus + rest + membrane, rest + membrane, membrane], axis=1)
    means = np.stack(_by_name(raster, totals), axis=1) / np.where(areas, areas, np.nan)[:, None]
    return dict(zip(signal_names(raster, with_cells=True), means.reshape(-1, count), strict=True))
