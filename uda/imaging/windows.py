"""A source's stored values, by window and at any reduction, whether it is held in memory or streamed."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from uda.cores import AHEAD, available_cores, ordered_map
from uda.imaging.images import Source, StoredImage, Window, chosen, resize
from uda.io.reading import reading

OVERVIEW_STEP, OVERVIEW_SIDES = 4, (320, 2048)  # an overview is reduced by that step, if its longer side allows
BLOCK = 2048

Size = tuple[int, int]
Decoded = tuple[Window, list[int], np.ndarray]  # with its channels and their pixels
Reader = Callable[[Window, Size], np.ndarray]


class Windows:
    def __init__(self, image: Source | StoredImage, path: Path | None = None) -> None:
        self.path, self.channels, self.pixel_size, self.bits = path, image.channels, image.pixel_size, image.bits
        self.unnamed_planes = image.unnamed_planes
        self.source = image if isinstance(image, Source) and image.streams else None
        if self.source:
            self.levels = self.source.levels
        else:
            with self.naming_faults():
                self.pixels = (image.whole() if isinstance(image, Source) else image).pixels
            self.levels = [(self.pixels.shape[0], self.pixels.shape[1])]
        self.shape = self.levels[0]
        # A tile is measured soon after it was segmented, and is not decoded twice.
        self._recent: deque[Decoded] = deque(maxlen=(AHEAD + 1) * available_cores())

    @property
    def dtype(self) -> np.dtype:
        return self.source.read(0, (0, 0, 1, 1), [0]).dtype if self.source else self.pixels.dtype

    def naming_faults(self) -> AbstractContextManager:
        return reading(self.path) if self.path else nullcontext()

    def read(self, window: Window, channels: Sequence[int], size: Size | None = None) -> np.ndarray:
        """(H, W, len(channels)), from the coarsest level that has at least `size` pixels there. It is not resampled."""
        top, left, bottom, right = window
        if not self.source:
            return _finite(chosen(self.pixels[top:bottom, left:right], channels))
        coarsest = max(1.0, 1.01 * (bottom - top) / size[0]) if size else 1.0
        steps = (self.shape[1] / width for _, width in self.levels)
        step, level = max((step, level) for level, step in enumerate(steps) if step <= coarsest)
        if not level and (decoded := self.decoded(window, channels)):
            (y, x, _, _), _, pixels = decoded
            return pixels[top - y : bottom - y, left - x : right - x]
        height, width = self.levels[level]
        top, left = min(round(top / step), height - 1), min(round(left / step), width - 1)
        bottom, right = min(max(round(bottom / step), top + 1), height), min(max(round(right / step), left + 1), width)
        with self.naming_faults():
            pixels = _finite(self.source.read(level, (top, left, bottom, right), channels))
        if not level:
            self.recall((window, list(channels), pixels))
        return pixels

    def decoded(self, window: Window, channels: Sequence[int]) -> Decoded | None:
        """What was read of late and holds that window."""
        top, left, bottom, right = window
        for each in list(self._recent):
            (y, x, y_end, x_end), held, _ = each
            if held == list(channels) and y <= top and x <= left and bottom <= y_end and right <= x_end:
                return each
        return None

    def recall(self, decoded: Decoded) -> None:
        self._recent.append(decoded)


class Planes:
    """The one or three channels of an image that show its nuclei."""

    def __init__(self, windows: Windows, channels: Sequence[int]) -> None:
        self.windows, self.channels, self.shape = windows, list(channels), windows.shape
        least, most = (-(-max(self.shape) // side) for side in OVERVIEW_SIDES[::-1])
        self.overview_step = max(least, min(most, OVERVIEW_STEP))

    def read(self, window: Window, size: Size | None = None) -> np.ndarray:
        pixels = self.windows.read(window, self.channels, size)
        return np.atleast_3d(resize(pixels, *size)) if size else pixels

    def only(self, index: int) -> "Planes":
        planes = Planes(self.windows, [self.channels[index]])
        planes.overview = np.ascontiguousarray(self.overview[..., index, None])
        return planes

    @cached_property
    def overview(self) -> np.ndarray:
        """Kept, since a slide with no pyramid is read whole for it."""
        return reduced(self.read, self.shape, self.overview_step)


def _finite(pixels: np.ndarray) -> np.ndarray:
    """In a type that OpenCV resamples."""
    if pixels.dtype in (np.uint8, np.uint16):
        return pixels
    return np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)


def reduced(read: Reader, shape: Size, step: int) -> np.ndarray:
    """Read in blocks, so that a slide with no pyramid also fits in memory."""
    (height, width), block = shape, step * max(1, BLOCK // step)
    # Less than a step is left out at the far edges, since whole steps resample several times as fast.
    height, width = (max(side - side % step, min(side, step)) for side in shape)
    tops, lefts = range(0, height, block), range(0, width, block)

    def part(corner: tuple[int, int]) -> np.ndarray:
        top, left = corner
        bottom, right = min(top + block, height), min(left + block, width)
        return read((top, left, bottom, right), (-((top - bottom) // step), -((left - right) // step)))

    parts = list(ordered_map(part, list(product(tops, lefts))))
    rows = [cv2.hconcat(parts[first : first + len(lefts)]) for first in range(0, len(parts), len(lefts))]
    return np.atleast_3d(cv2.vconcat(rows))


def spread_over(count: int, most: int) -> list[int]:
    """The middles of up to so many equal parts."""
    return [(2 * index + 1) * count // (2 * min(count, most)) for index in range(min(count, most))]


def span_at(side: int, middle: int, length: int) -> range:
    """Round that middle, moved and cut to fit."""
    first = max(min(middle - length // 2, side - length), 0)
    return range(first, min(first + length, side))


def window_at(shape: Size, place: Sequence[int], size: Size) -> Window:
    rows, columns = map(span_at, shape, place, size)
    return rows.start, columns.start, rows.stop, columns.stop
