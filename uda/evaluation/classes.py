"""Scores of detection and of classes, from nuclei that are matched one to one by their centres."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

NONE = -1  # the class of the partner that a missed or a false nucleus lacks


def matched(true: np.ndarray, found: np.ndarray, within: float) -> tuple[np.ndarray, np.ndarray]:
    """Indices of as many pairs of (N, 2) points as lie within that distance, and of those pairings the closest."""
    near = scipy.spatial.KDTree(true).sparse_distance_matrix(scipy.spatial.KDTree(found), within, output_type="ndarray")
    if not len(near):
        return np.empty(0, int), np.empty(0, int)
    # Each true point gets a spare partner that costs more than all real ones, so that a full matching exists.
    spare = np.arange(len(true))
    costs = np.r_[near["v"] + 1, np.full(len(true), (within + 1) * len(true) + 1)]
    graph = scipy.sparse.csr_array((costs, (np.r_[near["i"], spare], np.r_[near["j"], len(found) + spare])))
    rows, columns = scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph)
    return rows[columns < len(found)], columns[columns < len(found)]


def confusion_of(true: np.ndarray, found: np.ndarray, count: int) -> np.ndarray:
    """True classes by row. The last row counts false nuclei, and the last column missed ones."""
    table = np.zeros((count + 1, count + 1), int)
    np.add.at(table, (true, found), 1)
    return table


def paired_classes(true: np.ndarray, found: np.ndarray, pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """(2, N): the classes of each pair, then of each missed nucleus and each false one."""
    missed, false = np.delete(true, pairs[0]), np.delete(found, pairs[1])
    return np.c_[
        [true[pairs[0]], found[pairs[1]]], [missed, np.full_like(missed, NONE)], [np.full_like(false, NONE), false]
    ]


def detection_scores(confusion: np.ndarray) -> dict[str, float]:
    """Nothing found where there is nothing scores 1."""
    pairs, true, found = int(confusion[:-1, :-1].sum()), int(confusion[:-1].sum()), int(confusion[:, :-1].sum())
    if not true + found:
        return dict.fromkeys(("detection_f1", "precision", "recall"), 1.0)
    return {
        "detection_f1": 2 * pairs / (true + found),
        "precision": pairs / max(found, 1),
        "recall": pairs / max(true, 1),
    }


def class_scores(confusion: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """`f1` counts missed and false nuclei against their class. `hover_f1` counts a wrong class twice as much."""
    pairs, right = confusion[:-1, :-1], np.diag(confusion)[:-1]
    wrong, unpaired = pairs.sum(axis=0) + pairs.sum(axis=1) - 2 * right, confusion[-1, :-1] + confusion[:-1, -1]

    def f1(weight: int) -> dict[str, float]:
        totals = zip(names, right.tolist(), (2 * right + weight * wrong + unpaired).tolist(), strict=True)
        return {name: 2 * hits / total for name, hits, total in totals if total}

    return {
        "names": list(names),
        "confusion": confusion.tolist(),
        "matched": int(pairs.sum()),
        "accuracy": float(right.sum() / max(pairs.sum(), 1)),
        "f1": f1(1),
        "mean_f1": float(np.mean([*f1(1).values()] or [0])),
        "hover_f1": f1(2),
    }
