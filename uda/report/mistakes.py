"""An image with a prediction's mistakes outlined."""

import numpy as np

from uda.evaluation.mistakes import find_mistakes
from uda.objects.overlays import GREEN, outlined

COLOURS = {
    "found": GREEN,
    "missed": (255, 220, 0),
    "false": (255, 0, 0),
    "merged": (0, 255, 255),
    "split": (0, 70, 255),
}


def marked(rgb: np.ndarray, truth: np.ndarray, pred: np.ndarray) -> np.ndarray:
    for kind, ids in find_mistakes(truth, pred).items():
        labels = truth if kind in ("missed", "split") else pred
        rgb = outlined(rgb, np.where(np.isin(labels, ids), labels, 0), COLOURS[kind])
    return rgb
