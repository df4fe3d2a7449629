"""Where a section lies on its slide, for measuring its area. It includes pale stroma and the gaps between cells."""

import cv2
import numpy as np

from uda.appearance.stains import BLACK

WIDEST_GAP, THINNEST_INK = 40, 30  # µm
LEAST_CONTRAST = 12  # grey levels, against the glass
DIMMEST_GLASS, MOST_TINT = 200, 20
DARKEST_TISSUE = 45
# For each level of green. Blue and green inks have over 1.4 times its optical density in red; H&E and DAB have less.
MOST_RED_IN_INK = np.minimum(255 * np.linspace(0, 1, 256) ** 1.4, 155).astype(np.uint8)


def section_mask(overview: np.ndarray, pixel_size: float, fluorescent: bool, may_be_green: bool) -> np.ndarray:
    """Of an RGB overview with that many µm a pixel. Marker ink is left out, where no stain looks like it."""

    def square(width: float) -> np.ndarray:
        return np.ones((2 * max(1, round(width / pixel_size / 2)) + 1,) * 2, np.uint8)

    overview = cv2.medianBlur(overview, 3)
    if fluorescent:
        contrast = cv2.subtract(overview[..., 0], float(np.percentile(overview[::4, ::4, 0], 5)))
    else:
        contrast = _most(cv2.subtract(_glass(overview[::4, ::4]), overview)) * (_most(overview) > BLACK)
        ink = cv2.morphologyEx(_is_ink(overview, may_be_green).view(np.uint8), cv2.MORPH_OPEN, square(THINNEST_INK))
        contrast[cv2.dilate(ink, square(0)) > 0] = 0
    mask = cv2.morphologyEx((contrast > LEAST_CONTRAST).view(np.uint8), cv2.MORPH_CLOSE, square(WIDEST_GAP))
    # A pixel on the edge counts if it is over half tissue.
    on_edge = cv2.erode(mask, square(0)) == 0
    return mask.view(bool) & ~(on_edge & (contrast < cv2.dilate(contrast, square(0)) // 2))


def _most(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(rgb)
    return cv2.max(cv2.max(red, green), blue)


def _glass(sample: np.ndarray) -> tuple[float, ...]:
    """Scanners pad with pure white, and a field may show no glass at all."""
    pixels = sample.reshape(-1, 3)
    least = pixels.min(axis=1)
    neutral = pixels[(least >= DIMMEST_GLASS) & (least < 255) & (np.ptp(pixels, axis=1) <= MOST_TINT // 2)]
    colour = np.percentile(neutral, 75, axis=0) if len(neutral) > len(pixels) / 50 else np.percentile(pixels, 99, 0)
    colour = colour if np.ptp(colour) <= MOST_TINT else np.full(3, colour.max())
    return (*colour.clip(DIMMEST_GLASS).tolist(), 0.0)


def _is_ink(rgb: np.ndarray, may_be_green: bool) -> np.ndarray:
    black = _most(rgb) < DARKEST_TISSUE
    if may_be_green:
        return black
    red, green, _ = cv2.split(rgb)
    return black | (red < cv2.LUT(green, MOST_RED_IN_INK))
