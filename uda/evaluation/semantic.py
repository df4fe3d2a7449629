"""Scores of semantic masks."""

from collections.abc import Mapping

import numpy as np

from uda.evaluation.instances import check_shapes

# Each test set's share of PraNet's 798 test images.
POLYP_WEIGHTS = {
    "Kvasir": 0.1253,
    "CVC-ClinicDB": 0.0777,
    "CVC-ColonDB": 0.4762,
    "CVC-300": 0.0752,
    "ETIS-LaribPolypDB": 0.2456,
}


def semantic_scores(truth: np.ndarray, probability: np.ndarray, threshold: float = 0.5) -> dict[str, float]:
    """Dice and IoU at the threshold, and PraNet's Dice. A binary mask serves as a probability map too."""
    check_shapes(truth.shape, probability.shape)
    truth, pred = truth > 0, probability > threshold
    shared, total = np.count_nonzero(truth & pred), np.count_nonzero(truth) + np.count_nonzero(pred)
    return {
        "dice": 2 * shared / total if total else 1.0,
        "iou": shared / (total - shared) if total else 1.0,
        "dice_256": _dice_over_thresholds(truth, probability.astype(np.float64)),
    }


def _dice_over_thresholds(truth: np.ndarray, probability: np.ndarray) -> float:
    """The map is min-max scaled and cut at 0, 1/255, …, 1; at 0 everything is foreground."""
    if not truth.any() or not probability.any():
        return float(not truth.any() and not (probability > 0.5).any())
    spread = np.ptp(probability)
    scaled = (probability - probability.min()) / spread if spread else probability.clip(0, 1)
    levels = (scaled * 255 + 1e-9).astype(np.uint8)
    predicted, shared = (np.bincount(part, minlength=256)[::-1].cumsum() for part in (levels.ravel(), levels[truth]))
    return float(np.mean(2 * shared / (predicted + np.count_nonzero(truth))))


def weighted_dice(dice_by_set: Mapping[str, float]) -> dict | None:
    """wDice over the polyp sets that are present, with their weights rescaled to sum to 1."""
    present = [name for name in POLYP_WEIGHTS if name in dice_by_set]
    if len(present) < 2:
        return None
    value = np.average([dice_by_set[name] for name in present], weights=[POLYP_WEIGHTS[name] for name in present])
    return {"value": float(value), "sets": present, "missing": [name for name in POLYP_WEIGHTS if name not in present]}
