"""Stored values to the 8-bit RGB that models see."""

import numpy as np

from uda.errors import UserError
from uda.io.images import RGB, StoredImage

FLUORESCENCE, BRIGHTFIELD = "fluorescence", "brightfield"
STRETCH_PERCENTILES = (0.1, 99.9)


def full_scale(pixels: np.ndarray) -> float:
    """The value of white. Floats and wide integers are often 8- or 16-bit values that were cast."""
    if pixels.dtype in (np.uint8, np.uint16):
        return float(np.iinfo(pixels.dtype).max)
    top = float(np.nanmax(pixels))
    return 1.0 if top < 2 else 255.0 if top < 256 else 65535.0


def modality_of(image: StoredImage) -> str:
    """Fluorescence has a dark background, or is stored as separate channels."""
    if len(image.channels) > 1 and image.channels != RGB:
        return FLUORESCENCE
    sample = np.nan_to_num(image.pixels[::4, ::4].astype(np.float32))
    if image.channels == RGB and np.ptp(sample, axis=2).any():
        # Transmitted light reaches two channels nearly everywhere; false colours leave most pixels dark.
        scanned = np.sort(sample[sample.any(axis=2)], axis=1)
        lit = np.median(scanned[:, 1]) > 0.2 * np.percentile(scanned, 99.9)
    else:
        # A camera's offset can lift a dark background past the middle, but its objects are still brighter.
        low, middle, high = np.percentile(sample, [0.5, 50, 99.5])
        lit = middle > 0.5 * full_scale(image.pixels) and middle - low >= high - middle
    return BRIGHTFIELD if lit else FLUORESCENCE


def to_rgb8(image: StoredImage, modality: str, channel: str | None = None) -> np.ndarray:
    """(H, W, 3) uint8. Brightfield keeps its type's range; fluorescence is stretched over the whole image."""
    pixels = image.pixels
    if modality == BRIGHTFIELD:
        scaled = pixels if pixels.dtype == np.uint8 else _to_bytes(pixels, 0, full_scale(pixels))
    else:
        scaled = stretch(_choose_channel(image, channel))[..., None]
    return np.array(np.broadcast_to(scaled, (*pixels.shape[:2], 3)), order="C")


def stretch(plane: np.ndarray) -> np.ndarray:
    finite = plane[np.isfinite(plane)].astype(np.float32)
    if not finite.size:
        raise UserError("it holds no finite value. Export it again.")
    low, high = np.percentile(finite, STRETCH_PERCENTILES)
    if high <= low:
        low, high = finite.min(), max(finite.max(), finite.min() + 1e-6)
    return _to_bytes(plane, low, high)


def _to_bytes(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    scaled = (pixels.astype(np.float32) - np.float32(low)) * np.float32(255 / max(high - low, 1e-12))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def _choose_channel(image: StoredImage, channel: str | None) -> np.ndarray:
    planes = np.moveaxis(image.pixels, 2, 0)
    if len(planes) == 1:
        return planes[0]
    names = [name.lower() for name in image.channels]
    if channel is None:
        # Grey or one false colour saved as RGB has one plane's worth of content.
        lit = [plane for plane in planes if plane.any()] or [planes[0]]
        if all(np.array_equal(plane, lit[0]) for plane in lit[1:]):
            return lit[0]
    elif channel.lower() in names:
        return planes[names.index(channel.lower())]
    elif channel.isdecimal() and int(channel) < len(planes):
        return planes[int(channel)]
    listing = ", ".join(f"{index} ({name})" for index, name in enumerate(image.channels))
    fault = "it has several channels" if channel is None else f"it has no channel '{channel}'"
    raise UserError(f"{fault}. Choose the nuclear one with --channel: {listing}.")
