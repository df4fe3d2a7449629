"""The stains, or the fluorescent signals, in each nucleus."""

import numpy as np

from uda.imaging.rasters import Raster
from uda.io.tables import distinct
from uda.objects.nuclei import Nuclei


def signal_names(raster: Raster) -> list[str]:
    stains = raster.calibration.stains.amounts(np.zeros((1, 1, 3), np.uint8))
    return [*stains, *distinct([f"mean_{name}" for name in raster.markers])]


def mean_signals(nuclei: Nuclei, raster: Raster) -> dict[str, np.ndarray]:
    """Only the nuclei's own pixels are balanced and unmixed."""
    top, left, _, right = window = nuclei.runs.bounds()
    runs, calibration = nuclei.runs.shifted(-top, -left), raster.calibration
    places, firsts = runs.pixels(right - left), runs.length.cumsum() - runs.length

    def inside(pixels: np.ndarray) -> np.ndarray:
        return pixels.reshape(-1, pixels.shape[2]).take(places, axis=0)[None]

    values = list(calibration.stains.amounts(calibration.light.scale(inside(raster.planes.read(window)))).values())
    if raster.markers:
        values += list(inside(raster.planes.windows.read(window, range(len(raster.markers)))).T)
    sums = (np.add.reduceat(each.ravel(), firsts, dtype=np.float32) for each in values)
    means = (runs.totals(each, len(nuclei)) / nuclei.area for each in sums)
    return dict(zip(signal_names(raster), means, strict=True))
