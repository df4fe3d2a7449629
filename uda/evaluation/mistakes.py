"""Which objects a prediction missed, invented, merged or split, and what each kind of mistake costs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from uda.evaluation.instances import Overlaps, aji_of, overlaps
from uda.objects.runs import Runs


class _Verdicts(NamedTuple):
    missed: np.ndarray  # flags of true objects
    false: np.ndarray  # of predicted ones
    merges: np.ndarray  # the rest are of pairs
    splits: np.ndarray
    matches: np.ndarray


def _judge(table: Overlaps) -> _Verdicts:
    holds_truth = 2 * table.shared > table.true_areas[table.true]
    lies_in_truth = 2 * table.shared > table.pred_areas[table.pred]
    merged = np.bincount(table.pred[holds_truth], minlength=len(table.pred_ids))[table.pred] > 1
    split = np.bincount(table.true[lies_in_truth], minlength=len(table.true_ids))[table.true] > 1
    merges, splits, matched = holds_truth & merged, lies_in_truth & split, table.iou > 0.5
    missed, false = (
        np.bincount(objects[matched | merges | splits], minlength=len(ids)) == 0
        for objects, ids in ((table.true, table.true_ids), (table.pred, table.pred_ids))
    )
    return _Verdicts(missed, false, merges, splits, matched & ~merged & ~split)


def find_mistakes(truth: np.ndarray, pred: np.ndarray) -> dict[str, np.ndarray]:
    """True ids under "missed" and "split"; predicted ids under "found", "false" and "merged"."""
    table = overlaps(Runs.of(truth), Runs.of(pred))
    verdicts = _judge(table)
    return {
        "found": table.pred_ids[table.pred[verdicts.matches]],
        "missed": table.true_ids[verdicts.missed],
        "false": table.pred_ids[verdicts.false],
        "merged": table.pred_ids[np.unique(table.pred[verdicts.merges])],
        "split": table.true_ids[np.unique(table.true[verdicts.splits])],
    }


def aji_gains(truth: np.ndarray, pred: np.ndarray) -> dict[str, float]:
    """How much AJI rises if one kind of mistake alone is mended. Outlines that are merely inexact stay as they are."""
    table = overlaps(Runs.of(truth), Runs.of(pred))
    verdicts, count = _judge(table), len(table.pred_ids)
    untouched = np.flatnonzero(verdicts.missed & (_covered(table.true, table, table.true_areas) < 0.5))
    stray = verdicts.false & (_covered(table.pred, table, table.pred_areas) < 0.5)

    # A merged prediction is shared out among its true objects, and the pieces of a split one are joined.
    parts = np.flatnonzero(verdicts.merges)
    owners, renamed = table.pred[parts], np.arange(count)
    renamed[table.pred[verdicts.splits]] = count + table.true[verdicts.splits]
    shares = table.pred_areas[owners] * table.shared[parts] / np.bincount(owners, table.shared[parts])[owners]
    whole, kept = ~np.isin(renamed, owners), ~np.isin(table.pred, owners)
    joined = np.bincount(renamed, table.pred_areas * whole, count + len(table.true_ids))
    regrouped = _rebuilt(table, joined, table.true[kept], renamed[table.pred[kept]], table.shared[kept])

    kept = ~stray[table.pred]
    mended = {
        "merged_or_split": _extended(regrouped, table.true[parts], shares, table.shared[parts]),
        "missed": _extended(table, untouched, table.true_areas[untouched], table.true_areas[untouched]),
        "false": _rebuilt(table, table.pred_areas * ~stray, table.true[kept], table.pred[kept], table.shared[kept]),
    }
    before = aji_of(table)
    return {kind: aji_of(each) - before for kind, each in mended.items()}


def _covered(objects: np.ndarray, table: Overlaps, areas: np.ndarray) -> np.ndarray:
    return np.bincount(objects, table.shared, len(areas)) / areas


def _rebuilt(table: Overlaps, areas: np.ndarray, true: np.ndarray, pred: np.ndarray, shared: np.ndarray) -> Overlaps:
    """With other predictions, of which those with no area are gone."""
    index, areas = (areas > 0).cumsum() - 1, areas[areas > 0]
    pairs = scipy.sparse.csr_array((shared, (true, index[pred])), (len(table.true_ids), len(areas))).tocoo()
    return replace(table, pred_areas=areas, true=pairs.row, pred=pairs.col, shared=pairs.data)


def _extended(table: Overlaps, true: np.ndarray, areas: np.ndarray, shared: np.ndarray) -> Overlaps:
    """With one more prediction on each of those true objects."""
    return replace(
        table,
        pred_areas=np.r_[table.pred_areas, areas],
        true=np.r_[table.true, true],
        pred=np.r_[table.pred, len(table.pred_areas) + np.arange(len(true))],
        shared=np.r_[table.shared, shared],
    )
