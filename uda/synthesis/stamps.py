"""The shapes that the renderer draws: cut from a source, or invented."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import find_objects

from uda.data.patches import Patch
from uda.datasets.samples import evenly_spaced
from uda.errors import UserError

MOST_SHAPES, MOST_IMAGES, INVENTED_SHAPES = 3000, 200, 300
STAMP_DIAMETER = 28


def invented_stamps() -> list[np.ndarray]:
    """Circles bent by a few random harmonics. Placing them adds the elongation."""
    rng, stamps = np.random.default_rng(0), []
    angles, orders = np.linspace(0, 2 * np.pi, 64, endpoint=False), np.arange(2, 7)[:, None]
    for _ in range(INVENTED_SHAPES):
        amplitudes = rng.normal(0, rng.uniform(0.02, 0.16) * (2 / orders) ** 1.5)
        radii = (1 + (amplitudes * np.cos(orders * angles + rng.uniform(0, 7, orders.shape))).sum(0)).clip(0.4, 1.8)
        ring = np.rint(32 * radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]).astype(np.int32)
        ring -= ring.min(axis=0)
        mask = cv2.fillPoly(np.zeros(ring.max(axis=0)[::-1] + 1, np.uint8), [ring], 1).view(bool)
        mottle = cv2.GaussianBlur(rng.standard_normal(mask.shape, np.float32), (0, 0), 3)
        stamps.append(_stamp(mask, 30 * mottle / mottle.std()))
    return stamps


def cut_stamps(images: Sequence[Patch]) -> list[np.ndarray]:
    """Whole source nuclei at one size, each (H, W, 2): its coverage, and its texture about 0."""
    chosen = evenly_spaced(len(images), MOST_IMAGES)
    stamps = []
    for image in (images[index] for index in chosen):
        assert image.labels is not None
        height, width = image.labels.shape
        boxes = [(value, box) for value, box in enumerate(find_objects(image.labels), 1) if box]
        whole = [(v, (y, x)) for v, (y, x) in boxes if y.start and x.start and y.stop < height and x.stop < width]
        least_area = max(8, np.count_nonzero(image.labels > 0) / max(len(boxes), 1) / 5)
        for value, box in (whole or boxes)[: MOST_SHAPES // len(chosen) + 1]:
            mask = image.labels[box] == value
            if mask.sum() >= least_area:
                stamps.append(_stamp(mask, image.pixels[box].mean(axis=2)))
    if not stamps:
        raise UserError("The source masks hold no nucleus of 8 pixels or more. Check them with `uda data check`.")
    return stamps


def _stamp(mask: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    texture = np.where(mask, (brightness[mask].mean() - brightness) / (brightness[mask].std() + 1), 0)
    stamp = np.pad(np.dstack([mask, texture]).astype(np.float32), ((2, 2), (2, 2), (0, 0)))
    zoom = STAMP_DIAMETER / np.sqrt(4 * mask.sum() / np.pi)
    return cv2.resize(stamp, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
