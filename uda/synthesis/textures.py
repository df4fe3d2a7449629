"""Depth, noise and warps, which the synthesizers draw with."""

from collections.abc import Callable

import cv2
import numpy as np

from uda.data.patches import cut, log_uniform, random_window

CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def depth_in_objects(labels: np.ndarray) -> np.ndarray:
    """Each pixel's distance from its object's outline, in px."""
    seams = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, CROSS) > 0
    return cv2.distanceTransform(((labels > 0) & ~seams).view(np.uint8), cv2.DIST_L2, 3)


def noise_field(rng: np.random.Generator, size: int, scales: tuple[float, float], stretch: float) -> np.ndarray:
    noise = rng.standard_normal((128, 128), np.float32)
    return cut(noise, random_window(rng, noise.shape, size, log_uniform(rng, scales), stretch), size, cv2.INTER_CUBIC)


def displaced_grid(size: int, shift: Callable[[], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The maps of an elastic warp, for `cv2.remap`. `shift` is drawn once for each axis."""
    steps = np.arange(size, dtype=np.float32)
    return steps + shift(), steps[:, None] + shift()
