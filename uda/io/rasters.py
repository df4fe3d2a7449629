"""Images and whole slides behind one interface that reads a window at a time."""

from pathlib import Path
from typing import Protocol

import numpy as np
import tifffile
from PIL import Image

from uda.errors import UserError
from uda.io.images import (
    IMAGE_SUFFIXES,
    RGB,
    TIFF_SUFFIXES,
    StoredImage,
    plausible_pixel_size,
    read_stored,
    resize,
    tiff_pixel_size,
)
from uda.io.intensity import BRIGHTFIELD, FLUORESCENCE, modality_of, to_rgb8
from uda.io.reading import MAX_IMAGE_PIXELS, MAX_SLIDE_SIDE, reading
from uda.io.runs import Window

SLIDE_SUFFIXES = {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".bif"}
RASTER_SUFFIXES = IMAGE_SUFFIXES | SLIDE_SUFFIXES
LARGEST_UNSTREAMED_PIXELS = MAX_IMAGE_PIXELS // 16


class Raster(Protocol):
    shape: tuple[int, int]
    pixel_size: float | None
    fluorescent: bool

    def read(self, window: Window, size: tuple[int, int] | None = None) -> np.ndarray:
        """The window as 8-bit RGB, resampled to `size` (height, width) if that is given."""


class ArrayRaster:
    def __init__(self, pixels: np.ndarray, pixel_size: float | None = None, fluorescent: bool = False) -> None:
        self.pixels, self.pixel_size, self.fluorescent = pixels, pixel_size, fluorescent
        self.shape = (pixels.shape[0], pixels.shape[1])

    def read(self, window: Window, size: tuple[int, int] | None = None) -> np.ndarray:
        top, left, bottom, right = window
        crop = self.pixels[top:bottom, left:right]
        return resize(crop, *size) if size else crop


class Slide:
    fluorescent = False

    def __init__(self, path: Path) -> None:
        import openslide  # here, since it takes longer to load than a small image takes to segment

        self.path = path
        with reading(path):
            self.file = openslide.OpenSlide(path)
            width, height = self.file.dimensions
            if max(width, height) > MAX_SLIDE_SIDE:
                raise UserError(f"{width}×{height} pixels is past the limit of {MAX_SLIDE_SIDE:,} a side.")
            self.shape = (height, width)
            self.pixel_size = plausible_pixel_size(float(self.file.properties.get("openslide.mpp-x", 0)))
            if self.pixel_size is None and path.suffix.lower() in TIFF_SUFFIXES:
                with tifffile.TiffFile(path) as tiff:
                    self.pixel_size = tiff_pixel_size(tiff)

    def glimpse(self, window: Window, side: int) -> np.ndarray:
        """A small view of the window, or black if the slide has no pyramid that makes one cheap."""
        return self.read(window, (side, side)) if self.file.level_count > 1 else np.zeros(1, np.uint8)

    def read(self, window: Window, size: tuple[int, int] | None = None) -> np.ndarray:
        top, left, bottom, right = window
        size = size or (bottom - top, right - left)
        level = self.file.get_best_level_for_downsample(1.01 * (bottom - top) / size[0])
        step = self.file.level_downsamples[level]
        extent = (max(1, round((right - left) / step)), max(1, round((bottom - top) / step)))
        with reading(self.path):
            region = self.file.read_region((left, top), level, extent)
        glass = Image.new("RGB", extent, "white")  # areas that were not scanned are transparent
        glass.paste(region, mask=region)
        return resize(np.array(glass), *size)


def is_slide(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return path.suffix.lower() in SLIDE_SUFFIXES
    with reading(path), tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        large = page.imagelength * page.imagewidth > LARGEST_UNSTREAMED_PIXELS
        return bool(large and page.is_tiled and page.samplesperpixel >= 3 and page.dtype == np.uint8)


def pixel_count(path: Path) -> float:
    """From the header alone. A scanner's slide counts as endless."""
    if path.suffix.lower() in SLIDE_SUFFIXES:
        return np.inf
    with reading(path):
        if path.suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(path) as tiff:
                return tiff.pages.first.imagelength * tiff.pages.first.imagewidth
        with Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF"]) as file:
            return file.height * file.width


def raster_of(image: StoredImage, modality: str = "auto", channel: str | None = None) -> ArrayRaster:
    """`modality` is that of the image's dataset. It settles RGB images, which may be of either kind."""
    if modality == "auto" or (modality == BRIGHTFIELD and image.channels != RGB):
        modality = modality_of(image)
    pixels = to_rgb8(image, modality, channel)
    return ArrayRaster(pixels, image.pixel_size, modality == FLUORESCENCE)


def open_raster(path: Path, modality: str = "auto", channel: str | None = None) -> Raster:
    if is_slide(path):
        return Slide(path)
    stored = read_stored(path)
    with reading(path):
        return raster_of(stored, modality, channel)


def read_whole(raster: Raster, zoom: float = 1.0) -> np.ndarray:
    height, width = raster.shape
    return raster.read((0, 0, height, width), (max(1, round(height * zoom)), max(1, round(width * zoom))))


def thumbnail(raster: Raster, longest_side: int) -> np.ndarray:
    """A reduced view, read in blocks so that a slide with no pyramid also fits in memory."""
    height, width = raster.shape
    step = -(-max(height, width) // longest_side)
    block = step * max(1, 4096 // step)
    view = np.empty((-(-height // step), -(-width // step), 3), np.uint8)
    for top in range(0, height, block):
        for left in range(0, width, block):
            part = view[top // step : (top + block) // step, left // step : (left + block) // step]
            window = (top, left, min(top + block, height), min(left + block, width))
            part[:] = raster.read(window, (part.shape[0], part.shape[1]))
    return view
