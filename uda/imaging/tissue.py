"""Where calibrated pixels differ from bare glass, or from a dark background."""

import cv2
import numpy as np

from uda.imaging.images import resize, resize_labels
from uda.imaging.light import LEAST_CONTRAST
from uda.imaging.rasters import Raster
from uda.imaging.survey import STRIDE

GLASS_DETAIL = 8  # grey levels, the most between neighbours on glass
WIDEST_GAP, FINEST_MASK = 40, 1.0  # µm
COARSEST_DETAIL = 3  # µm a pixel; in a coarser overview, pale tissue is as smooth as glass


def _contrast(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(pixels)
    return ~cv2.min(cv2.min(red, green), blue)


def stained(pixels: np.ndarray) -> np.ndarray:
    """Where an image could hold a nucleus, at half its size: not on glass, or in a field that is even or mere noise."""
    contrast = _contrast(resize(pixels, *(-(-side // 2) for side in pixels.shape[:2])))
    smooth = cv2.blur(contrast, (3, 3))
    # Smoothing leaves a third of the spread of pure noise, and most of that of any structure.
    is_noise = cv2.meanStdDev(smooth)[1].item() <= cv2.meanStdDev(contrast)[1].item() / 2
    return (smooth > LEAST_CONTRAST) & (not is_noise)


def is_glass(raster: Raster, window: tuple[int, int, int, int]) -> bool:
    """A slide's overview shows most tissue, and its pyramid a lone nucleus, for a fraction of the cost of decoding."""
    if not raster.streams or len(raster.planes.windows.levels) == 1:
        return False
    top, left, bottom, right = (edge // raster.planes.overview_step for edge in window)
    if raster.overview[top:bottom, left:right].min(initial=255) < 255 - LEAST_CONTRAST:
        return False
    glimpse = raster.read(window, (max(1, (window[2] - window[0]) // 8), max(1, (window[3] - window[1]) // 8)))
    return bool(_contrast(glimpse).max() <= LEAST_CONTRAST)


def _open_glass(pixels: np.ndarray, contrast: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Glass of at least that size, though the lamp may be dimmer there: it has no colour and no detail."""
    # It may look green, if well-lit pink tissue has passed for white.
    is_grey = contrast - ~np.maximum(pixels[..., 0], pixels[..., 2]) <= LEAST_CONTRAST
    beside = np.ones((3, 3), np.uint8)
    detail = cv2.morphologyEx(contrast, cv2.MORPH_GRADIENT, beside)
    is_blank = is_grey & (detail <= GLASS_DETAIL) & (contrast < 128)
    return cv2.dilate(cv2.morphologyEx(is_blank.view(np.uint8), cv2.MORPH_OPEN, least), beside).view(bool) & is_grey


def section_mask(raster: Raster, pixel_size: float) -> np.ndarray:
    """Where the section lies, reduced. It includes pale stroma and the gaps between cells, and no ink or margin."""
    if pixel_size not in raster.sections:
        raster.sections[pixel_size] = _section(raster, pixel_size)
    return raster.sections[pixel_size]


def _section(raster: Raster, pixel_size: float) -> np.ndarray:
    step = max(raster.planes.overview_step * pixel_size, FINEST_MASK)
    size = [max(1, round(side * pixel_size / step)) for side in raster.shape]
    pixels = cv2.medianBlur(resize(raster.overview, *np.minimum(size, raster.overview.shape[:2])), 3)
    beside, gap = (np.ones((2 * max(1, round(width / step / 2)) + 1,) * 2, np.uint8) for width in (0, WIDEST_GAP))
    contrast = _contrast(pixels)
    excluded = resize_labels(raster.calibration.excluded.view(np.uint8), *contrast.shape)
    # Ink fades out beyond the survey's coarse map of it, but a margin, which is pure white or black, does not.
    inked = excluded * ((contrast > 0) & (contrast < 255))
    reach = round(STRIDE * len(contrast) / len(raster.calibration.excluded))
    inked = cv2.dilate(cv2.erode(inked, beside), beside, iterations=2 * reach)
    fading = inked & (contrast > LEAST_CONTRAST)
    if step < COARSEST_DETAIL and not raster.calibration.light.fluorescent:
        contrast[_open_glass(pixels, contrast, gap)] = 0
    contrast[(inked | excluded) > 0] = 0
    mask = cv2.morphologyEx((contrast > LEAST_CONTRAST).view(np.uint8), cv2.MORPH_CLOSE, gap)
    # A pixel on the edge counts if it is over half tissue.
    mask &= (cv2.erode(mask | fading, beside) > 0) | (contrast >= cv2.dilate(contrast, beside) // 2)
    # Tissue that comes up to where ink fades goes on under it.
    return (mask | fading & cv2.dilate(mask, beside, iterations=2 * reach)) > excluded
