"""The scanners' own formats and DICOM, by OpenSlide."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import openslide

from uda.errors import UserError
from uda.imaging.images import RGB, Source, Window, chosen, stated_pixel_size


class ScannerSlide(Source):
    """Only the scanned area counts, as in QuPath."""

    channels, streams = RGB, True

    def __init__(self, path: Path) -> None:
        try:
            self.file = openslide.OpenSlide(path)
        except openslide.OpenSlideUnsupportedFormatError as error:
            raise UserError("OpenSlide does not know it as a brightfield slide. Export it as OME-TIFF.") from error
        stated, self.steps = self.file.properties, self.file.level_downsamples
        defaults = dict(zip(("x", "y", "width", "height"), (0, 0, *self.file.dimensions), strict=True))
        self.left, self.top, width, height = (int(stated.get(f"openslide.bounds-{k}", v)) for k, v in defaults.items())
        self.levels = [(max(1, round(height / step)), max(1, round(width / step))) for step in self.steps]
        self.pixel_size = stated_pixel_size(*(float(stated.get(f"openslide.mpp-{axis}", 0)) for axis in "xy"))
        self.series = stated.get("dicom.SeriesInstanceUID")

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        (top, left, bottom, right), step = window, self.steps[level]
        corner = (self.left + round(left * step), self.top + round(top * step))
        rgba = np.asarray(self.file.read_region(corner, level, (right - left, bottom - top)))
        pixels, alpha = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.extractChannel(rgba, 3)
        if alpha.min() < 255:  # what was not scanned is transparent, and stands for glass
            pixels = ~cv2.multiply(~pixels, cv2.merge([alpha] * 3), scale=1 / 255)
        return chosen(pixels, channels)
