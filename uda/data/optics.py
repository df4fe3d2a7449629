"""A patch as another microscope would give it: less sharp, with colour fringes, coarser and compressed."""

import cv2
import numpy as np

from uda.data.patches import Patch, log_uniform
from uda.imaging.images import resize


def _defocused(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """More along one axis if the stage was moving."""
    across, down = log_uniform(rng, (0.9, 2.8)) * np.exp(rng.normal(0, 0.2, 2))
    return cv2.GaussianBlur(pixels, (0, 0), across, sigmaY=down)


def _fringed(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """A plain lens shifts red against blue, and so does a line camera that is out of step."""
    shift, (red, green, blue) = rng.normal(0, 0.7, 2), cv2.split(pixels)
    red, blue = (
        cv2.warpAffine(plane, np.c_[np.eye(2), way * shift], plane.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        for plane, way in ((red, 1), (blue, rng.uniform(-1.3, 0.3)))
    )
    return cv2.merge([red, green, blue])


def _enhanced(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Cameras sharpen edges and strengthen colours."""
    edges, colour = rng.uniform(0.3, 1.6), rng.uniform(-0.2, 0.7)
    pixels = cv2.addWeighted(pixels, 1 + edges, cv2.GaussianBlur(pixels, (0, 0), rng.uniform(1, 2.5)), -edges, 0)
    return cv2.transform(pixels, (1 + colour) * np.eye(3) - colour / 3)


def compressed(pixels: np.ndarray, quality: int) -> np.ndarray:
    """Of (H, W, 3) RGB or (H, W, 1) grey. OpenCV's codecs take blue first."""
    jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.ascontiguousarray(np.atleast_3d(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED))[..., ::-1])


def _stored(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """As JPEG, perhaps from a lower power, and then enlarged as a model would see it."""
    step = max(1, rng.uniform(0.2, 3))
    small = resize(pixels, *(max(1, round(side / step)) for side in pixels.shape[:2]))
    return resize(compressed(small, int(rng.uniform(20 * step, 95))), *pixels.shape[:2])


FAULTS = ((_defocused, 0.4), (_fringed, 0.45), (_enhanced, 0.25), (_stored, 0.45))  # in turn, each by its chance


def through_other_optics(rng: np.random.Generator, patch: Patch) -> Patch:
    pixels = patch.pixels
    for fault, chance in FAULTS:
        if rng.random() < chance:
            pixels = fault(rng, pixels)
    return Patch(np.ascontiguousarray(pixels), patch.labels)
