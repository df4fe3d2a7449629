"""Images as arrays of their stored values."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image

from uda.errors import UserError
from uda.io.atomic import atomic_path
from uda.io.reading import check_size

Window = tuple[int, int, int, int]  # top, left, bottom, right

RGB, GREY = ("red", "green", "blue"), ("grey",)
# Screens and printers (72 to 2,400 dpi) all give pixels coarser than this.
COARSEST_PIXEL_SIZE = 8.0
LARGEST_UNSTREAMED_PIXELS = 4096**2


@dataclass(frozen=True)
class StoredImage:
    pixels: np.ndarray  # (H, W, C)
    channels: tuple[str, ...]
    pixel_size: float | None = None  # µm
    bits: int | None = None  # how many of an integer's bits are used, if the file says
    unnamed_planes: bool = False  # the file does not say whether `channels` are channels, or a stack


class Source(ABC):
    """One image of a file, opened by the reader of its format. Its origin is QuPath's."""

    channels: tuple[str, ...]
    levels: list[tuple[int, int]]  # the height and width of each level of its pyramid
    pixel_size: float | None = None
    bits: int | None = None
    streams = False  # whether it is read a window at a time
    siblings = 1  # how many images its file holds
    unnamed_planes = False  # the file does not say whether `channels` are channels, or a stack
    frames, depth = 1, 1  # its length in time and in z
    z_spacing: float | None = None  # µm
    frame, z = 0, 0  # the plane that `read` gives
    _opened: "Source | None" = None

    @abstractmethod
    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        """(H, W, C) of a window in that level's own pixels. A source that does not stream is asked only for all."""

    @property
    def is_stack(self) -> bool:
        return self.frames * self.depth > 1

    def plane(self, frame: int = 0, z: int = 0) -> Self:
        """The same image, reading another plane. It shares the open file."""
        if not (0 <= frame < self.frames and 0 <= z < self.depth):
            raise IndexError(f"There is no plane ({frame}, {z}) in {self.frames} frames of depth {self.depth}.")
        other = copy.copy(self)
        other.frame, other.z, other._opened = frame, z, self._opened or self  # the file closes with its opener
        return other

    def whole(self, level: int = 0) -> StoredImage:
        check_size(*self.levels[level])
        pixels = self.read(level, (0, 0, *self.levels[level]), range(len(self.channels)))
        return StoredImage(pixels, self.channels, self.pixel_size, self.bits, self.unnamed_planes)


def from_array(array: np.ndarray, any_channels: bool = False) -> StoredImage:
    """Take (H, W) or (H, W, C) as an image. Three or four channels are RGB or RGBA, unless `any_channels`."""
    if any_channels and array.ndim == 3 and 3 != array.shape[2] <= min(array.shape[:2]) and array.size:
        return StoredImage(array, tuple(map(str, range(array.shape[2]))))
    if array.ndim not in (2, 3) or 0 in array.shape or (array.ndim == 3 and array.shape[2] not in (1, 3, 4)):
        raise UserError(f"An image must have the shape (H, W) or (H, W, 3), not {array.shape}.")
    pixels = np.atleast_3d(array)[..., :3]
    return StoredImage(pixels, RGB if pixels.shape[2] == 3 else GREY)


def chosen(pixels: np.ndarray, channels: Sequence[int]) -> np.ndarray:
    """Those channels of (H, W, C), with no copy where they lead in order."""
    return pixels[..., : len(channels)] if list(channels) == list(range(len(channels))) else pixels[..., list(channels)]


def stated_pixel_size(across: float | None, down: float | None = None) -> float | None:
    """From µm in each direction. What only a screen or a printer could mean counts as unknown."""
    if not across or not 0 < across <= COARSEST_PIXEL_SIZE:
        return None
    if down and 0 < down <= COARSEST_PIXEL_SIZE and not 0.9 < across / down < 1.1:
        raise UserError(f"its pixels are {across:g}×{down:g} µm. Resample it to square ones.")
    return float(across)


def write_picture(path: Path, pixels: np.ndarray) -> None:
    """Write grey or RGB pixels in the format that the suffix names."""
    with atomic_path(path) as partial:
        Image.fromarray(pixels).save(partial, compress_level=1, quality=88, subsampling=0)


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if height < pixels.shape[0] else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=method)


def resize_labels(labels: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def oriented(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """As a viewer shows it, given the orientation tag of TIFF and EXIF, from 1 to 8."""
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
