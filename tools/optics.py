"""Kumar's test split through poorer optics: how much is lost, and how often is that told?"""

from collections.abc import Callable

import cv2
import numpy as np

import uda
from uda.data.optics import compressed
from uda.datasets.named import PIXEL_SIZE_AT_40X, find_dataset
from uda.imaging.readers import read_stored
from uda.objects.labels import read_labels


def _blurred(sigma: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda pixels: cv2.GaussianBlur(pixels, (0, 0), sigma)


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "red and blue a pixel off": lambda pixels: np.dstack([np.roll(pixels[..., at], at - 1, 1) for at in range(3)]),
    "sharpened": lambda pixels: cv2.addWeighted(pixels, 2.5, _blurred(2)(pixels), -1.5, 0),
    "JPEG of quality 20": lambda pixels: compressed(pixels, 20),
    **{f"blurred by {sigma * PIXEL_SIZE_AT_40X:g} µm": _blurred(sigma) for sigma in (2, 3, 4, 6)},
}


def print_optics(model: str) -> None:
    loaded, rows = uda.load(model), []
    for sample in find_dataset("kumar:test").samples:
        assert sample.image and sample.mask
        pixels, truth = read_stored(sample.image).pixels, read_labels(sample.mask)
        count = len(loaded.segment(pixels, PIXEL_SIZE_AT_40X))
        for change in CHANGES.values():
            result = loaded.segment(change(pixels), PIXEL_SIZE_AT_40X)
            rows.append((uda.evaluate(truth, result.labels())["aji"], len(result) / count, bool(result.warnings)))
    for name, (aji, kept, flagged) in zip(CHANGES, np.reshape(rows, (-1, len(CHANGES), 3)).mean(axis=0), strict=True):
        print(f"{name}: AJI {aji:.3f}, {kept:.0%} of the count, {flagged:.0%} flagged", flush=True)
