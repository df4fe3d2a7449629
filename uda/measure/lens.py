"""What a classifier sees: the calibrated image at 0.5 µm a pixel, with the nuclei's sizes as a fourth channel."""

import math

import cv2
import numpy as np

from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.imaging.images import Window, resize
from uda.imaging.rasters import Raster
from uda.measure.cells import CellGrower
from uda.measure.signals import cell_signals, signal_names
from uda.objects.nuclei import Mosaic, Nuclei
from uda.segment.scale import USUAL_DIAMETER, scale_by_nuclei

PIXEL_SIZE = 0.5  # µm
# In the classifier's pixels. A window is a whole number of periods, so its pixels are those of any other window.
PERIOD, REACH, STRIDE = 32, 96, 4
SHADE_A_DOUBLING, SHADE_OF_A_PIXEL = 24, 16  # of a nucleus's area
CYTOPLASM = 2.0  # µm round a fluorescent nucleus, in which markers are measured


class Lens:
    def __init__(self, raster: Raster, diameter: float | None = None) -> None:
        """With no pixel size, the nuclei are taken to be of the usual size."""
        self.raster, calibration = raster, raster.calibration
        self.pixel_size = raster.pixel_size or PIXEL_SIZE_AT_40X * (
            USUAL_DIAMETER / diameter if diameter else scale_by_nuclei(calibration, USUAL_DIAMETER, 1).zoom
        )
        self.period = max(1, round(PERIOD * PIXEL_SIZE / self.pixel_size))  # in the image's pixels
        self.zoom = PERIOD / self.period
        self.margin = math.ceil(REACH / self.zoom)
        self._grower, self.signal_names = None, []
        if calibration.light.fluorescent:
            self._grower = CellGrower(raster, max(1, CYTOPLASM / self.pixel_size), self.pixel_size, (), False)
            own = signal_names(raster)[bool(raster.markers) :]
            self.signal_names = own + [f"cytoplasm_{name}" for name in own]

    def window_round(self, bounds: Window) -> Window:
        """With all that the network can see from within those bounds."""
        top, left, bottom, right = self.raster.around(bounds, self.margin)
        (height, width), period = self.raster.shape, self.period
        return (
            top - top % period,
            left - left % period,
            min(bottom + -bottom % period, height),
            min(right + -right % period, width),
        )

    def read(self, window: Window, mosaic: Mosaic) -> np.ndarray:
        """(H, W, 4) bytes, of a window that `window_round` gave."""
        height, width = window[2] - window[0], window[3] - window[1]
        below, beside = -height % self.period, -width % self.period

        def reduced(pixels: np.ndarray) -> np.ndarray:
            if below or beside:
                pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REFLECT)
            return resize(pixels, *(side // self.period * PERIOD for side in pixels.shape[:2]))

        def shades(tile: int) -> np.ndarray:
            doublings = np.log2(mosaic.store[tile].area * self.zoom**2)
            return (SHADE_OF_A_PIXEL + SHADE_A_DOUBLING * doublings).clip(1, 255).astype(np.uint8)

        pixels = self.raster.calibration.light.apply(np.atleast_3d(reduced(self.raster.planes.read(window))))
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
        pixels[..., 3] = reduced(mosaic.runs_in(window, values=shades).paint((height, width), np.uint8))
        return pixels

    def places(self, nuclei: Nuclei, window: Window) -> np.ndarray:
        """Their centres in what `read` gives, (N, 2) as (x, y)."""
        y, x = nuclei.centre
        return np.column_stack([x - window[1], y - window[0]]) * self.zoom

    def signals(self, nuclei: Nuclei, mosaic: Mosaic) -> np.ndarray:
        """(N, signals), as logarithms. The picture shows only a fluorescent image's nuclear channel, and stretched."""
        if not self._grower:
            return np.empty((len(nuclei), 0))
        means = cell_signals(nuclei, self._grower.cells_of(nuclei, mosaic), 1, self.raster)
        inside, around = np.split(np.array([means[name] for name in self.signal_names]), 2)
        return np.arcsinh(np.r_[inside, np.where(np.isnan(around), inside, around)]).T
