"""An image or a whole slide as models see it: calibrated, and read a window at a time."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from uda.imaging.calibration import FRINGE, LARGEST_SURVEYED, Calibration, Given, calibrate
from uda.imaging.images import RGB, StoredImage, Window, from_array, resize, resize_labels
from uda.imaging.light import LEAST_CONTRAST, Light
from uda.imaging.readers import open_source
from uda.imaging.stains import Stains
from uda.imaging.windows import OVERVIEW_STEP, Planes, Size, Windows, reduced

NOTHING_GIVEN = Given()


@dataclass(eq=False)
class Raster:
    planes: Planes
    calibration: Calibration
    markers: tuple[str, ...] = ()  # the names of all the channels of multichannel fluorescence
    sections: dict[float, np.ndarray] = field(init=False, default_factory=dict)  # `section_mask`, by pixel size

    @property
    def shape(self) -> Size:
        return self.planes.shape

    @property
    def streams(self) -> bool:
        return self.planes.windows.source is not None

    @property
    def pixel_size(self) -> float | None:
        return self.calibration.pixel_size

    def read(self, window: Window, size: Size | None = None) -> np.ndarray:
        """The window as 8-bit RGB with dark nuclei on white, resampled to `size` (height, width) if that is given."""
        pixels = self.calibration.light.apply(self.planes.windows.read(window, self.planes.channels, size))
        return resize(pixels, *size or (window[2] - window[0], window[3] - window[1]))

    def picture(self, window: Window, size: Size | None = None) -> np.ndarray:
        """The same for people to look at, with fluorescence bright."""
        return self.calibration.light.as_seen(self.read(window, size))

    def unbalanced(self) -> "Raster":
        """Brightfield in the colours that were stored."""
        light = self.calibration.light
        light = light if light.fluorescent else Light((self.calibration.ceiling,) * len(light.clear))
        return replace(self, calibration=replace(self.calibration, light=light))

    def around(self, window: Window, margin: int) -> Window:
        """With a margin, as far as the image goes."""
        (top, left, bottom, right), (height, width) = window, self.shape
        return max(top - margin, 0), max(left - margin, 0), min(bottom + margin, height), min(right + margin, width)

    def whole(self, zoom: float = 1.0) -> np.ndarray:
        height, width = self.shape
        return self.read((0, 0, height, width), (max(1, round(height * zoom)), max(1, round(width * zoom))))

    def thumbnail(self, longest_side: int) -> np.ndarray:
        """A picture of it all."""
        return reduced(self.picture, self.shape, -(-max(self.shape) // longest_side))

    @cached_property
    def overview(self) -> np.ndarray:
        """All of it as `read` gives it, reduced by the planes' `overview_step`."""
        return self.calibration.light.scale(self.planes.overview)

    @cached_property
    def has_excluded(self) -> bool:
        """Whether it has ink, a margin or a scale bar, and the survey looked closely enough to tell."""
        return max(self.shape) <= OVERVIEW_STEP * LARGEST_SURVEYED and bool(self.calibration.excluded.any())

    def is_excluded(self, y: np.ndarray, x: np.ndarray, with_fringe: bool = False) -> np.ndarray:
        """Whether each point lies on one. Its blurred fringe may show a nucleus, but not how that is stained."""
        if not self.has_excluded:
            return np.zeros(np.broadcast_shapes(y.shape, x.shape), bool)
        excluded = self._fringed if with_fringe else self.calibration.excluded
        rows, columns = (at * cells // side for at, cells, side in zip((y, x), excluded.shape, self.shape, strict=True))
        return excluded[rows.astype(int), columns.astype(int)]

    @cached_property
    def _fringed(self) -> np.ndarray:
        excluded = blurring = self.calibration.excluded
        if self.calibration.light.fluorescent:  # where dark padding sheds no light on the cells beside it
            areas = cv2.connectedComponents(excluded.view(np.uint8))[1]
            glow = ~resize(self.overview[..., 0], *excluded.shape)
            blurring = excluded & (np.bincount(areas.ravel(), glow.ravel() - float(LEAST_CONTRAST)) > 0)[areas]
        return excluded | cv2.dilate(blurring.view(np.uint8), FRINGE).view(bool)

    def without_black_margins(self, pixels: np.ndarray, window: Window) -> np.ndarray:
        """What `read` gave of brightfield, with those as glass. Beside them a dark nucleus passes for dust."""
        excluded = self.calibration.excluded
        if self.calibration.light.fluorescent or not excluded.any():
            return pixels
        scales = np.tile(np.divide(excluded.shape, self.shape), 2)
        top, left, bottom, right = (scales * window + (0, 0, 0.999, 0.999)).astype(int).tolist()
        near = excluded[top:bottom, left:right]
        if not near.any() or cv2.countNonZero(black := cv2.inRange(pixels, (0, 0, 0), (0, 0, 0))) < pixels.shape[1]:
            return pixels
        near = resize_labels(cv2.dilate(near.view(np.uint8), np.ones((5, 5), np.uint8)), *pixels.shape[:2])
        return np.where(((black & near) > 0)[..., None], np.uint8(255), pixels)

    def part(self, window: Window) -> "Raster":
        """A field of it, in the light of the whole."""
        pixels, channels = self.planes.read(window), self.planes.channels
        windows = Windows(StoredImage(pixels, tuple(map(str, channels))))
        return Raster(Planes(windows, range(len(channels))), replace(self.calibration, excluded=np.zeros((1, 1), bool)))


def raster_of(windows: Windows, given: Given = NOTHING_GIVEN) -> Raster:
    with windows.naming_faults():
        planes, calibration = calibrate(windows, given)
    # RGB from which no channel had to be chosen holds one marker.
    several = calibration.light.fluorescent and len(windows.channels) > 1 and (windows.channels != RGB or given.channel)
    return Raster(planes, calibration, windows.channels if several else ())


def open_raster(path: Path, given: Given = NOTHING_GIVEN) -> Raster:
    return raster_of(Windows(open_source(path), path), given)


def array_raster(array: np.ndarray, given: Given = NOTHING_GIVEN, any_channels: bool = False) -> Raster:
    return raster_of(Windows(from_array(np.asarray(array), any_channels)), given)


def prepared(pixels: np.ndarray, stains: Stains | None = None) -> Raster:
    """Of 8-bit RGB that is already as a model sees it."""
    calibration = Calibration(light=Light((255,) * 3), stains=stains or Stains())
    return Raster(Planes(Windows(from_array(pixels)), range(3)), calibration)
