"""What is measured of the light: the lamp's white, or the range of a fluorescent signal."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

WHITE_QUANTILE = 0.995
LEAST_CONTRAST = 12  # grey levels against white, of anything that is not glass or background
BLOCK = 32  # px; peaks of fluorescence that lie closer count as one
IGNORED_PEAKS, IGNORED_SHARE = 2, 0.02  # the brightest, which may be specks
# In standard deviations of the noise: the least range, that of a field with no nuclei, and one that needs smoothing.
LEAST_RANGE, EMPTY_RANGE, NOISY_RANGE = 4, 100, 20
FEWEST_LEVELS = 6  # rounding and JPEG make blobs of fewer out of any noise, so those are not stretched to the full
NOISE_BLUR = 1.5


@dataclass(frozen=True)
class Light:
    """Maps stored values to 8-bit RGB in which nuclei are dark on white, as every model sees them."""

    clear: tuple[float, ...]  # the value of each channel where there is no stain: the lamp's white, or the background
    full: float = 0.0  # and where there is most
    is_noisy: bool = False
    is_rooted: bool = False  # whether fluorescence is shown as its square root

    @property
    def fluorescent(self) -> bool:
        return self.full > self.clear[0]

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, 1 or 3) → (H, W, 3)."""
        return self.scale(cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), NOISE_BLUR) if self.is_noisy else pixels)

    def scale(self, pixels: np.ndarray) -> np.ndarray:
        """The same of each pixel alone, with no smoothing."""
        if pixels.dtype != np.uint8:
            shown = self._scaled(pixels.astype(np.float32, copy=False))
        elif self.fluorescent:
            shown = cv2.LUT(pixels, self._table)
        elif set(self.clear) == {255}:
            shown = pixels
        else:  # OpenCV is several times as slow on a matrix that is exactly diagonal
            shown = cv2.transform(_in_colour(pixels), np.diag(255 / np.resize(self.clear, 3)) + 1e-6)
        return _in_colour(shown)

    def as_seen(self, pixels: np.ndarray) -> np.ndarray:
        """What `apply` gave, as it looks under the microscope: fluorescence is bright again."""
        return 255 - pixels if self.fluorescent else pixels

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        if self.is_rooted:
            share = (values - np.float32(self.clear[0])) / np.float32(self.full - self.clear[0])
            return ~cv2.convertScaleAbs(np.sqrt(share.clip(0)), alpha=255)
        gains = [255 / (clear - self.full) for clear in self.clear]
        planes = zip(cv2.split(values), gains, strict=True)
        return cv2.merge(
            [cv2.addWeighted(each, gain, each, 0, -self.full * gain, dtype=cv2.CV_8U) for each, gain in planes]
        )

    @cached_property
    def _table(self) -> np.ndarray:
        return self._scaled(np.arange(256, dtype=np.float32)[:, None])


def _in_colour(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels) if pixels.shape[2:] == (3,) else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def ceiling_of(pixels: np.ndarray, bits: int | None = None) -> float:
    """The most that the camera could store. Those of 10 to 14 bits save in 16, and floats are often cast integers."""
    top = 255.0 if pixels.dtype == np.uint8 else float(pixels.max())
    if top < 2 and pixels.dtype.kind == "f":
        return 1.0
    return 2.0 ** max(8, int(max(top, 1)).bit_length(), bits if bits and bits < 16 else 0) - 1


def white_of(pixels: np.ndarray) -> np.ndarray:
    """Of (N, C) values: glass or, with none in view, the palest tissue. It changes just as the lamp does."""
    rank = round(WHITE_QUANTILE * (len(pixels) - 1))
    return np.array([np.partition(plane, rank)[rank] for plane in pixels.T], np.float32)


def fluorescent_light(plane: np.ndarray, usable: np.ndarray, is_empty: bool) -> Light:
    """From the background up to the peaks of bright nuclei. Only `usable` pixels count."""
    rows = np.s_[:: len(plane) // 128 | 1]
    steps = np.abs(np.diff(plane[rows].astype(np.float32), append=plane[rows, -1:]))[usable[rows]]
    grain = float(np.median(steps)) if steps.size else 0.0
    noise = max(grain, 0.5 * (plane.dtype.kind == "u"))  # rounding is noise too, though it leaves neighbours equal
    smooth = cv2.blur(cv2.medianBlur(plane, 3).astype(np.float32), (3, 3))
    sample = smooth[::3, ::3][usable[::3, ::3]]
    low, usual = np.quantile(sample if sample.size else smooth, (1 - WHITE_QUANTILE, 0.5), method="lower").tolist()
    smooth[~usable] = low
    height, width = (-(-side // BLOCK) for side in plane.shape)
    padded = cv2.copyMakeBorder(smooth, 0, -plane.shape[0] % BLOCK, 0, -plane.shape[1] % BLOCK, cv2.BORDER_REPLICATE)
    blocks = padded.reshape(height, BLOCK, -1).max(axis=1).reshape(height, width, BLOCK).max(axis=2)
    is_peak = (blocks == cv2.dilate(blocks, np.ones((3, 3), np.uint8))) & (blocks > usual + LEAST_RANGE * noise)
    peaks = np.sort(blocks[is_peak])[::-1]
    ignored = min((len(peaks) - 1) // 2, max(IGNORED_PEAKS, int(IGNORED_SHARE * len(peaks))))
    high = float(peaks[ignored]) if len(peaks) else float(blocks.max())
    is_faint = plane.dtype.kind == "u" and high - usual < FEWEST_LEVELS
    is_rounding = is_faint and _is_smooth(plane, smooth > (low + high) / 2)
    least, clear = (EMPTY_RANGE, EMPTY_RANGE) if is_empty else (LEAST_RANGE, NOISY_RANGE)
    span = max(high - low, least * noise, is_rounding * 4 * FEWEST_LEVELS, 1e-6 * max(1, abs(low)))
    return Light((low,), low + span, is_rounding or high - low < clear * grain)


def _is_smooth(plane: np.ndarray, is_bright: np.ndarray) -> bool:
    """As such blobs are. Counts of photons, however few, jump by a level or more between neighbours."""
    jumps = np.abs(np.diff(plane.astype(np.float32)))[is_bright[:, 1:]]
    return bool(jumps.sum() <= jumps.size)
