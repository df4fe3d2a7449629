"""Instance scores, all from one sparse table of overlaps."""

from dataclasses import dataclass

import numpy as np
import scipy

from uda.errors import UserError
from uda.objects.runs import Runs

INSTANCE_KEYS = ("aji", "aji_plus", "pixel_f1", "object_f1", "sq", "pq")


@dataclass(frozen=True)
class Overlaps:
    """Objects are indexed in the order of their first pixel, so that no tie depends on their numbers."""

    true_ids: np.ndarray
    true_areas: np.ndarray
    pred_ids: np.ndarray
    pred_areas: np.ndarray
    true: np.ndarray  # the rest has one entry for each pair that overlaps
    pred: np.ndarray
    shared: np.ndarray

    @property
    def union(self) -> np.ndarray:
        return self.true_areas[self.true] + self.pred_areas[self.pred] - self.shared

    @property
    def iou(self) -> np.ndarray:
        return self.shared / self.union


def check_shapes(truth: tuple[int, ...], pred: tuple[int, ...]) -> None:
    if truth != pred:
        raise UserError(f"the truth has shape {truth} and the prediction {pred}.")


def overlaps(truth: Runs, pred: Runs) -> Overlaps:
    truth, pred = where_labelled(truth, pred)
    true_ids, true_areas, true = _index_objects(truth.value, truth.length)
    pred_ids, pred_areas, predicted = _index_objects(pred.value, pred.length)
    first, second = truth.meetings(pred)
    shared = np.minimum(truth.stop[first], pred.stop[second]) - np.maximum(truth.start[first], pred.start[second])
    table = scipy.sparse.csr_array((shared, (true[first], predicted[second])), (len(true_ids), len(pred_ids))).tocoo()
    return Overlaps(true_ids, true_areas, pred_ids, pred_areas, table.row, table.col, table.data)


def _index_objects(values: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ids and areas of the objects, and each run's index among them."""
    names = None
    if values.max(initial=0) > max(values.size, 2**16):
        names = np.union1d(values, np.zeros(1, values.dtype))
        values = np.searchsorted(names, values)
    values = values.astype(np.intp)
    areas = np.bincount(values, lengths, minlength=1)
    first = np.full(len(areas), len(values))
    np.minimum.at(first, values, np.arange(len(values)))
    ids = np.flatnonzero(areas[1:]) + 1
    ids = ids[np.argsort(first[ids])]
    index = np.full(len(areas), -1)
    index[ids] = np.arange(len(ids))
    return ids if names is None else names[ids], areas[ids], index[values]


def instance_scores(truth: np.ndarray, pred: np.ndarray) -> dict[str, float]:
    """The six scores of two label images. docs/scores.md defines them."""
    check_shapes(truth.shape, pred.shape)
    return scores_of_runs(Runs.of(truth), Runs.of(pred))


def where_labelled(truth: Runs, pred: Runs) -> tuple[Runs, Runs]:
    """Without the truth's unlabelled parts, and the predictions that lie mostly in them."""
    if truth.value.min(initial=0) >= 0:
        return truth, pred
    labelled, count = pred.without(truth[truth.value < 0]), pred.value.max(initial=0)
    kept = 2 * labelled.totals(labelled.length, count) > pred.totals(pred.length, count)
    return truth[truth.value > 0], pred[kept[pred.value - 1]]


def scores_of_runs(truth: Runs, pred: Runs) -> dict[str, float]:
    table = overlaps(truth, pred)
    object_count = len(table.true_areas) + len(table.pred_areas)
    if not len(table.shared):
        return dict.fromkeys(INSTANCE_KEYS, float(object_count == 0))
    iou = table.iou
    matched = iou[iou > 0.5]
    object_f1 = 2 * len(matched) / object_count
    sq = float(matched.mean()) if len(matched) else 0.0
    return {
        "aji": aji_of(table),
        "aji_plus": _aggregated_jaccard(table, _best_one_to_one(table)),
        "pixel_f1": float(2 * table.shared.sum() / (table.true_areas.sum() + table.pred_areas.sum())),
        "object_f1": object_f1,
        "sq": sq,
        "pq": object_f1 * sq,
    }


def aji_of(table: Overlaps) -> float:
    if not len(table.shared):
        return float(not len(table.true_areas) and not len(table.pred_areas))
    return _aggregated_jaccard(table, _best_for_each_truth(table))


def _aggregated_jaccard(table: Overlaps, pairs: np.ndarray) -> float:
    unpaired = (
        np.delete(table.true_areas, table.true[pairs]).sum() + np.delete(table.pred_areas, table.pred[pairs]).sum()
    )
    return float(table.shared[pairs].sum() / (table.union[pairs].sum() + unpaired))


def _best_for_each_truth(table: Overlaps) -> np.ndarray:
    order = np.lexsort((-table.iou, table.true))
    return order[np.diff(table.true[order], prepend=-1) > 0]


def _best_one_to_one(table: Overlaps) -> np.ndarray:
    """The pairs of greatest total IoU."""
    iou = table.iou
    # A pair that outweighs the best rivals of both its objects together is in every best pairing.
    sure = iou > _best_rival(table.true, iou) + _best_rival(table.pred, iou)
    contested = np.flatnonzero(~np.isin(table.true, table.true[sure]) & ~np.isin(table.pred, table.pred[sure]))
    if not len(contested):
        return np.flatnonzero(sure)
    rows = np.unique(table.true[contested], return_inverse=True)[1]
    columns = np.unique(table.pred[contested], return_inverse=True)[1]
    # Each true object gets a spare partner worth nothing, so that a full matching exists.
    spare = np.arange(rows.max() + 1)
    costs = np.r_[2 - iou[contested], np.full(len(spare), 2.0)]
    graph = scipy.sparse.csr_array((costs, (np.r_[rows, spare], np.r_[columns, columns.max() + 1 + spare])))
    partner = scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph)[1]
    return np.r_[np.flatnonzero(sure), contested[partner[rows] == columns]]


def _best_rival(objects: np.ndarray, iou: np.ndarray) -> np.ndarray:
    """For each pair, the highest IoU among the other pairs of the same object."""
    best, second = np.zeros((2, objects.max() + 1))
    np.maximum.at(best, objects, iou)
    leads = iou == best[objects]
    leads &= np.bincount(objects, leads)[objects] == 1
    np.maximum.at(second, objects[~leads], iou[~leads])
    return np.where(leads, second[objects], best[objects])
