"""Stored values to the 8-bit RGB that models see."""

import re
from dataclasses import dataclass, replace

import cv2
import numpy as np

from uda.errors import UserError
from uda.io.images import RGB, StoredImage, chosen, resize

FLUORESCENCE, BRIGHTFIELD = "fluorescence", "brightfield"
STRETCH_PERCENTILES = (0.1, 50, 99.9)
USUALLY = "usually "
CLEAR_OF_NOISE = 8  # in its standard deviations
NOISE_BLUR = 1.5
UNNAMED = re.compile(r"(c|ch|channel)?[\s:_-]*(image)?[\d:]*", re.IGNORECASE)


@dataclass(frozen=True)
class Display:
    """Which channels of an image are shown, and which of their values are black and white."""

    channels: list[int]
    low: float
    high: float
    fluorescent: bool
    is_noisy: bool = False

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, len(channels)) → (H, W, 3) uint8."""
        if pixels.dtype != np.uint8 or (self.low, self.high) != (0, 255):
            scaled = (pixels.astype(np.float32) - np.float32(self.low)) * np.float32(255 / (self.high - self.low))
            scaled = np.nan_to_num(scaled, copy=False, posinf=255, neginf=0)
            scaled = cv2.GaussianBlur(scaled, (0, 0), NOISE_BLUR)[..., None] if self.is_noisy else scaled
            pixels = scaled.clip(0, 255).round().astype(np.uint8)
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


def _sample(image: StoredImage) -> np.ndarray:
    """(H, W, C) floats, each the mean of a few pixels."""
    step = max(1, min(image.pixels.shape[:2]) // 512)
    pixels = np.nan_to_num(image.pixels[::step, ::step].astype(np.float32), copy=False, posinf=0, neginf=0)
    return np.atleast_3d(resize(pixels, *(-(-side // 3) for side in pixels.shape[:2])))


def _is_coloured(sample: np.ndarray) -> bool:
    """JPEG leaves a trace of colour in a grey picture."""
    return bool(np.percentile(np.ptp(sample, axis=2), 99.9) > 0.02 * sample.max())


def modality_of(image: StoredImage, expected: str = "auto") -> str:
    """Fluorescence has a dark background, or channels that are not colours.

    `expected` is obeyed if it is a modality. With USUALLY before it, it settles only images like most of its kind:
    coloured ones for brightfield, and grey ones for fluorescence.
    """
    if len(image.channels) > 1 and colour_order(image.channels) is None:
        return FLUORESCENCE
    if expected in (BRIGHTFIELD, FLUORESCENCE):
        return expected
    sample = _sample(image)
    if _is_coloured(sample):
        # Transmitted light reaches two channels nearly everywhere; false colours leave most pixels dark.
        scanned = np.sort(sample[sample.any(axis=2)], axis=1)
        lit = np.median(scanned[:, 1]) > (0.2 if image.channels == RGB else 0.35) * np.percentile(scanned, 99.9)
        lit |= expected == USUALLY + BRIGHTFIELD and image.channels == RGB
    else:
        # In tissue the dark end is a thin tail. A camera's offset lifts a dark background, but not its bright tail.
        least, low, dark, middle, light, high, most = np.percentile(sample, [0, 0.5, 15, 50, 85, 99.5, 100])
        is_even = image.pixels.dtype != np.uint8 and middle - low < 1.3 * (high - middle)
        is_lifted = high - low < 0.5 * middle and (most - middle > 2 * (middle - least) or is_even)
        lit = dark - low >= 0.22 * (high - light) and not is_lifted
        white = white_level(image)
        # A thick section is mostly dark, but its bright end is the flat glass, just short of white.
        shows_glass = 0.8 * white < high < 0.99 * white and most < 1.07 * high and low > 0.04 * white
        lit = (lit and middle > 0.33 * high) or shows_glass
        lit &= middle > 0.2 * white and expected != USUALLY + FLUORESCENCE
    return BRIGHTFIELD if lit else FLUORESCENCE


def choose_display(image: StoredImage, modality: str = "auto", channel: str | None = None) -> Display:
    """Brightfield keeps its range; fluorescence is stretched."""
    if modality_of(image, modality) == BRIGHTFIELD:
        return Display(colour_order(image.channels) or [0], 0, white_level(image), fluorescent=False)
    index = _choose_channel(image, channel)
    low, high, is_noisy = _stretch(image.pixels[..., index])
    return Display([index], low, high, fluorescent=True, is_noisy=is_noisy)


def to_rgb8(image: StoredImage, display: Display) -> np.ndarray:
    return display.apply(chosen(image.pixels, display.channels))


def _stretch(plane: np.ndarray) -> tuple[float, float, bool]:
    """Black, white, and whether noise is much of what lies between."""
    plane = plane.astype(np.float32)
    finite = plane[np.isfinite(plane)]
    if not finite.size:
        raise UserError("it holds no finite value. Export it again.")
    finite = finite[:: finite.size // 2**18 | 1]
    low, middle, high = np.percentile(finite, STRETCH_PERCENTILES).tolist()
    plane = np.nan_to_num(plane, copy=False, nan=middle, posinf=middle, neginf=middle)
    noise = float(np.median(np.abs(np.diff(plane[:: len(plane) // 128 | 1], append=middle))))
    if high - middle > CLEAR_OF_NOISE * noise and high > low:
        return low, high, False
    # The percentile lies in the noise: nuclei are faint, or too few to reach it.
    brightest = float(cv2.blur(cv2.medianBlur(plane, 3), (5, 5)).max())
    if noise and brightest < middle + 2 * noise:  # noise alone, which must stay dark
        return middle, middle + 100 * noise, True
    high = max(brightest, middle + 4 * noise, low + 1e-6 * max(1, abs(low)))
    return middle, high, high - middle < 2 * CLEAR_OF_NOISE * noise


def _choose_channel(image: StoredImage, channel: str | None) -> int:
    planes = np.moveaxis(image.pixels, 2, 0)
    if len(planes) == 1:
        return 0
    names = [name.lower() for name in image.channels]
    if channel is None and image.unnamed_planes:
        raise UserError(
            f"it holds {len(planes)} planes and does not say what they are. If they are channels, choose the nuclear "
            f"one with --channel, from 0 to {len(planes) - 1}. If they are a stack, save one plane or a projection."
        )
    if channel is None:
        # Grey or one false colour saved as RGB has one plane's worth of content.
        first, *others = [index for index, plane in enumerate(planes) if plane.any()] or [0]
        if len(others) < 3 and not _is_coloured(_sample(replace(image, pixels=image.pixels[..., [first, *others]]))):
            return first
    elif channel.lower() in names:
        return names.index(channel.lower())
    elif channel.isdecimal() and int(channel) < len(planes):
        return int(channel)
    listing = ", ".join(f"{index} ({name})" for index, name in enumerate(image.channels))
    fault = "it has several channels" if channel is None else f"it has no channel '{channel}'"
    raise UserError(f"{fault}. Choose the nuclear one with --channel: {listing}.")
