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
        stamps.append(_mottled(rng, radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]))
    return stamps


def with_odd_shapes(stamps: list[np.ndarray], share: float) -> list[np.ndarray]:
    """That share gives way to angular, bent and lobed nuclei, as tumours and leukocytes have."""
    rng = np.random.default_rng(1)
    return [_mottled(rng, _odd_outline(rng)) if rng.random() < share else stamp for stamp in stamps]


def _odd_outline(rng: np.random.Generator) -> np.ndarray:
    form = rng.integers(3)
    if form == 0:
        count = rng.integers(3, 7)
        corners = (np.arange(count) + rng.uniform(-0.25, 0.25, count)) * 2 * np.pi / count
        angles = (corners[:, None] + np.array([-1, 1]) * rng.uniform(0.1, 0.3)).ravel()
        return np.c_[np.cos(angles), np.sin(angles)]
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    if form == 1:
        along = rng.uniform(1.2, 2) * np.cos(angles)
        return np.c_[along, 0.7 * np.sin(angles) + rng.uniform(0.15, 0.4) * along**2]
    radii = 1 + rng.uniform(0.1, 0.25) * np.cos(rng.integers(3, 6) * angles + np.sin(angles + rng.uniform(0, 7)))
    return radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]


def _mottled(rng: np.random.Generator, outline: np.ndarray) -> np.ndarray:
    ring = np.rint(32 * outline).astype(np.int32)
    ring -= ring.min(axis=0)
    mask = cv2.fillPoly(np.zeros(ring.max(axis=0)[::-1] + 1, np.uint8), [ring], 1).view(bool)
    mottle = cv2.GaussianBlur(rng.standard_normal(mask.shape, np.float32), (0, 0), 3)
    return _stamp(mask, 30 * mottle / mottle.std())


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
