"""Stored values to the 8-bit RGB that models see."""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from uda.errors import UserError
from uda.io.images import RGB, StoredImage, chosen

FLUORESCENCE, BRIGHTFIELD = "fluorescence", "brightfield"
STRETCH_PERCENTILES = (0.1, 99.9)
UNNAMED = re.compile(r"(c|ch|channel)?[\s:_-]*(image)?[\d:]*", re.IGNORECASE)


@dataclass(frozen=True)
class Display:
    """Which channels of an image are shown, and which of their values are black and white."""

    channels: list[int]
    low: float
    high: float
    fluorescent: bool

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, len(channels)) → (H, W, 3) uint8."""
        if pixels.dtype != np.uint8 or (self.low, self.high) != (0, 255):
            scaled = (pixels.astype(np.float32) - np.float32(self.low)) * np.float32(255 / (self.high - self.low))
            pixels = np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)
        pixels = np.ascontiguousarray(pixels)
        return pixels if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def white_level(image: StoredImage) -> float:
    """Cameras of 10 to 14 bits save in 16 and may not say so, and floats are often integers that were cast."""
    pixels, bits = image.pixels, image.bits or 0
    if pixels.dtype == np.uint8:
        return 2.0**bits - 1 if 0 < bits < 8 and pixels.max() < 2**bits else 255.0
    top = float(np.nan_to_num(pixels, posinf=0).max() if pixels.dtype.kind == "f" else pixels.max())
    if top < 2 and pixels.dtype.kind in "bf":
        return 1.0
    # Glass is always brighter than half of white.
    return 2.0 ** max(8, int(max(top, 1)).bit_length(), bits if bits < 16 else 0) - 1


def colour_order(channels: tuple[str, ...]) -> list[int] | None:
    """Where red, green and blue would be. Converters often write them as three grey channels."""
    initials = [name[0] if name in (*RGB, "r", "g", "b") else "" for name in map(str.lower, channels)]
    if sorted(initials) == ["b", "g", "r"]:
        return [initials.index(initial) for initial in "rgb"]
    return [0, 1, 2] if len(channels) == 3 and all(map(UNNAMED.fullmatch, channels)) else None


def modality_of(image: StoredImage) -> str:
    """Fluorescence has a dark background, or channels that are not colours."""
    if len(image.channels) > 1 and colour_order(image.channels) is None:
        return FLUORESCENCE
    step = max(4, min(image.pixels.shape[:2]) // 256)
    sample = np.nan_to_num(image.pixels[::step, ::step].astype(np.float32))
    if len(image.channels) > 1 and np.ptp(sample, axis=2).any():
        # Transmitted light reaches two channels nearly everywhere; false colours leave most pixels dark.
        scanned = np.sort(sample[sample.any(axis=2)], axis=1)
        lit = np.median(scanned[:, 1]) > (0.2 if image.channels == RGB else 0.35) * np.percentile(scanned, 99.9)
    else:
        # A camera's offset can lift a dark background past the middle, but its objects are still brighter.
        low, middle, high = np.percentile(sample, [0.5, 50, 99.5])
        lit = middle > 0.5 * white_level(image) and middle - low >= high - middle
    return BRIGHTFIELD if lit else FLUORESCENCE


def choose_display(image: StoredImage, modality: str = "auto", channel: str | None = None) -> Display:
    """Brightfield keeps its range; fluorescence is stretched. `modality` settles RGB, which may be of either kind."""
    if modality == "auto" or (modality == BRIGHTFIELD and image.channels != RGB):
        modality = modality_of(image)
    if modality == BRIGHTFIELD:
        return Display(colour_order(image.channels) or [0], 0, white_level(image), fluorescent=False)
    index = _choose_channel(image, channel)
    return Display([index], *_stretch(image.pixels[..., index]), fluorescent=True)


def to_rgb8(image: StoredImage, display: Display) -> np.ndarray:
    return display.apply(chosen(image.pixels, display.channels))


def _stretch(plane: np.ndarray) -> tuple[float, float]:
    finite = plane[np.isfinite(plane)].astype(np.float32)
    if not finite.size:
        raise UserError("it holds no finite value. Export it again.")
    low, high = np.percentile(finite, STRETCH_PERCENTILES).tolist()
    return (low, high) if high > low else (float(finite.min()), max(float(finite.max()), low + 1e-6))


def _choose_channel(image: StoredImage, channel: str | None) -> int:
    planes = np.moveaxis(image.pixels, 2, 0)
    if len(planes) == 1:
        return 0
    names = [name.lower() for name in image.channels]
    if channel is None:
        # Grey or one false colour saved as RGB has one plane's worth of content.
        first, *others = [index for index, plane in enumerate(planes) if plane.any()] or [0]
        if all(np.array_equal(planes[index], planes[first]) for index in others):
            return first
    elif channel.lower() in names:
        return names.index(channel.lower())
    elif channel.isdecimal() and int(channel) < len(planes):
        return int(channel)
    listing = ", ".join(f"{index} ({name})" for index, name in enumerate(image.channels))
    fault = "it has several channels" if channel is None else f"it has no channel '{channel}'"
    raise UserError(f"{fault}. Choose the nuclear one with --channel: {listing}.")
