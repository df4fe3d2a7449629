"""Images and whole slides behind one interface that reads a window at a time."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from uda.cores import ordered_map
from uda.io.images import RGB, Source, StoredImage, resize
from uda.io.intensity import BRIGHTFIELD, Display, choose_display, modality_of, to_rgb8
from uda.io.readers import open_source
from uda.io.reading import reading
from uda.io.runs import Window

SAMPLE_VALUES = 2**24
OVERVIEW_SIDE, SKETCH_SIDE = 2048, 256
SAMPLE_BLOCKS = 8  # along each side


class Raster(ABC):
    shape: tuple[int, int]
    pixel_size: float | None
    fluorescent: bool
    channels: tuple[str, ...] = ()  # of multichannel fluorescence

    @abstractmethod
    def read(self, window: Window, size: tuple[int, int] | None = None) -> np.ndarray:
        """The window as 8-bit RGB, resampled to `size` (height, width) if that is given."""

    @abstractmethod
    def read_channels(self, window: Window) -> np.ndarray:
        """The stored values of its `channels`, (H, W, C)."""

    @cached_property
    def overview(self) -> np.ndarray:
        """Kept, since a slide with no pyramid is read whole for it."""
        return thumbnail(self, OVERVIEW_SIDE)


class ArrayRaster(Raster):
    def __init__(self, pixels: np.ndarray, pixel_size: float | None = None, fluorescent: bool = False) -> None:
        self.pixels, self.pixel_size, self.fluorescent = pixels, pixel_size, fluorescent
        self.shape, self.stored = (pixels.shape[0], pixels.shape[1]), pixels

    def read_channels(self, window: Window) -> np.ndarray:
        return self.stored[window[0] : window[2], window[1] : window[3]]

    def read(self, window: Window, size: tuple[int, int] | None = None) -> np.ndarray:
        top, left, bottom, right = window
        crop = self.pixels[top:bottom, left:right]
        return resize(crop, *size) if size else crop


class Slide(Raster):
    """An image that is read only where it is needed, from the level of its pyramid that serves."""

    def __init__(self, path: Path, source: Source, display: Display) -> None:
        self.path, self.source, self.display = path, source, display
        self.shape, self.pixel_size, self.fluorescent = source.levels[0], source.pixel_size, display.fluorescent
        self.steps = [self.shape[1] / width for _, width in source.levels]

    def read_channels(self, window: Window) -> np.ndarray:
        with reading(self.path):
            return self.source.read(0, window, range(len(self.channels)))

    def read(self, window: Window, size: tuple[int, int] | None = None) -> np.ndarray:
        top, left, bottom, right = window
        size = size or (bottom - top, right - left)
        coarsest = max(1.0, 1.01 * (bottom - top) / size[0])
        step, level = max((step, level) for level, step in enumerate(self.steps) if step <= coarsest)
        height, width = self.source.levels[level]
        top, left = min(round(top / step), height - 1), min(round(left / step), width - 1)
        bottom, right = min(max(round(bottom / step), top + 1), height), min(max(round(right / step), left + 1), width)
        with reading(self.path):
            pixels = self.source.read(level, (top, left, bottom, right), self.display.channels)
        return resize(self.display.apply(pixels), *size)


def sample_of(source: Source) -> StoredImage:
    """Enough of an image to tell how it looks: all of it, a small level of its pyramid, or blocks from all over."""
    if not source.streams:
        return source.whole()
    count, most_pixels = len(source.channels), SAMPLE_VALUES // len(source.channels) ** 2
    small = [level for level, (height, width) in enumerate(source.levels) if height * width <= most_pixels]
    if small:
        return source.whole(small[0])
    level = len(source.levels) - 1
    side = min(int(most_pixels**0.5) // SAMPLE_BLOCKS, *source.levels[level])
    corners = (
        np.linspace(0, length - side, SAMPLE_BLOCKS + 2, dtype=int)[1:-1].tolist() for length in source.levels[level]
    )
    blocks = [source.read(level, (y, x, y + side, x + side), range(count)) for y, x in product(*corners)]
    sample = StoredImage(np.vstack(blocks), source.channels, source.pixel_size, source.bits)
    if modality_of(sample) == BRIGHTFIELD:
        return sample
    # Fluorescence is stretched to its brightest, which on a sparse slide those blocks may all miss.
    return replace(sample, pixels=np.vstack([sample.pixels, *_brightest_blocks(source, level, side)]))


def _brightest_blocks(source: Source, level: int, side: int) -> list[np.ndarray]:
    """One for each channel."""
    (height, width), channels = source.levels[level], range(len(source.channels))
    span, best = side * max(1, 1024 // side), [(-np.inf, np.empty(0))] * len(channels)
    for top, left in product(range(0, height - side + 1, span), range(0, width - side + 1, span)):
        part = source.read(level, (top, left, min(top + span, height), min(left + span, width)), channels)
        for y, x in product(*(range(0, length - side + 1, side) for length in part.shape[:2])):
            block = part[y : y + side, x : x + side]
            for channel, mean in enumerate(block[::4, ::4].mean(axis=(0, 1))):
                best[channel] = (mean, block.copy()) if mean > best[channel][0] else best[channel]
    return [block for _, block in best if block.size]


def raster_of(image: StoredImage, modality: str = "auto", channel: str | None = None) -> ArrayRaster:
    display = choose_display(image, modality, channel)
    raster = ArrayRaster(to_rgb8(image, display), image.pixel_size, display.fluorescent)
    if channels := _markers(image, display, channel):
        raster.channels, raster.stored = channels, image.pixels
    return raster


def open_sampled(path: Path) -> tuple[Source, StoredImage]:
    source = open_source(path)
    with reading(path):
        return source, sample_of(source)


def open_raster(path: Path, modality: str = "auto", channel: str | None = None) -> Raster:
    source, sample = open_sampled(path)
    with reading(path):
        if not source.streams:
            return raster_of(sample, modality, channel)
        slide = Slide(path, source, choose_display(sample, modality, channel))
        slide.channels = _markers(sample, slide.display, channel)
        return slide


def _markers(image: StoredImage, display: Display, channel: str | None) -> tuple[str, ...]:
    """RGB from which no channel had to be chosen holds one marker."""
    several = display.fluorescent and len(image.channels) > 1 and (image.channels != RGB or channel)
    return image.channels if several else ()


def read_whole(raster: Raster, zoom: float = 1.0) -> np.ndarray:
    height, width = raster.shape
    return raster.read((0, 0, height, width), (max(1, round(height * zoom)), max(1, round(width * zoom))))


def thumbnail(raster: Raster, longest_side: int) -> np.ndarray:
    """A reduced view, read in blocks so that a slide with no pyramid also fits in memory."""
    height, width = raster.shape
    step = -(-max(height, width) // longest_side)
    block = step * max(1, 2048 // step)
    view = np.empty((-(-height // step), -(-width // step), 3), np.uint8)

    def fill(corner: tuple[int, int]) -> None:
        top, left = corner
        part = view[top // step : (top + block) // step, left // step : (left + block) // step]
        part[:] = raster.read((top, left, min(top + block, height), min(left + block, width)), part.shape[:2])

    list(ordered_map(fill, list(product(range(0, height, block), range(0, width, block)))))
    return view


def busiest_places(raster: Raster, count: int) -> list[tuple[int, int]]:
    """Where it has most detail, as (y, x), some way apart."""
    sketch = thumbnail(ArrayRaster(raster.overview) if isinstance(raster, Slide) else raster, SKETCH_SIDE)
    overview = cv2.cvtColor(sketch, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = cv2.blur(np.abs(overview - cv2.blur(overview, (9, 9))), (15, 15))
    step, reach, places = max(raster.shape) / max(overview.shape), max(overview.shape) // 4, []
    for _ in range(count):
        x, y = cv2.minMaxLoc(detail)[3]
        places.append((round((y + 0.5) * step), round((x + 0.5) * step)))
        detail[max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach] = -1
    return places


def window_at(raster: Raster, place: tuple[int, int], size: tuple[int, int]) -> Window:
    """Round that place, moved and cut to fit."""
    height, width = np.minimum(size, raster.shape).tolist()
    top, left = np.clip(
        np.subtract(place, (height // 2, width // 2)), 0, np.subtract(raster.shape, (height, width))
    ).tolist()
    return top, left, top + height, left + width


def glance(raster: Raster) -> np.ndarray:
    """Pixels at full resolution that stand for the whole, in no particular layout."""
    if isinstance(raster, ArrayRaster):
        return raster.pixels
    return np.vstack([raster.read(window_at(raster, place, (512, 512))) for place in busiest_places(raster, 6)])
