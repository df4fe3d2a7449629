"""Which objects a prediction missed, invented, merged or split."""

import numpy as np

from uda.evaluation.instances import overlaps
from uda.io.runs import Runs


def find_mistakes(truth: np.ndarray, pred: np.ndarray) -> dict[str, np.ndarray]:
    """True ids under "missed" and "split"; predicted ids under "found", "false" and "merged"."""
    table = overlaps(Runs.of(truth), Runs.of(pred))
    holds_truth = 2 * table.shared > table.true_areas[table.true]
    lies_in_truth = 2 * table.shared > table.pred_areas[table.pred]
    merged = np.bincount(table.pred[holds_truth], minlength=len(table.pred_ids)) > 1
    split = np.bincount(table.true[lies_in_truth], minlength=len(table.true_ids)) > 1
    matched = table.iou > 0.5
    explained = matched | (holds_truth & merged[table.pred]) | (lies_in_truth & split[table.true])
    return {
        "found": table.pred_ids[table.pred[matched & ~merged[table.pred] & ~split[table.true]]],
        "missed": np.delete(table.true_ids, table.true[explained]),
        "false": np.delete(table.pred_ids, table.pred[explained]),
        "merged": table.pred_ids[merged],
        "split": table.true_ids[split],
    }
