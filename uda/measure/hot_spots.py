"""The place where the highest share of cells is positive."""

from typing import NamedTuple

import numpy as np

CELLS = 500
# Circles are tried round at least so many nuclei, and one in so many; then round all that are near the best few.
LEAST_TRIED, SPARSEST, BEST, NEAR = 200, 32, 4, 64
AT_ONCE = 1024


class HotSpot(NamedTuple):
    percent_positive: float
    y: float
    x: float
    radius: float


def hot_spot(centres: np.ndarray, positive: np.ndarray) -> HotSpot | None:
    """A circle round a nucleus that holds CELLS of the (N, 2) centres, or all if they are fewer."""
    if not len(centres):
        return None
    order = np.lexsort(centres.T)  # so that the order of the tiles counts for nothing
    centres, positive = centres[order], positive[order]
    if len(centres) <= CELLS:
        middle = (centres.min(axis=0) + centres.max(axis=0)) / 2
        return HotSpot(
            100 * float(positive.mean()),
            middle[0].item(),
            middle[1].item(),
            float(np.hypot(*(centres - middle).T).max()),
        )
    from scipy.spatial import KDTree

    tree = KDTree(centres, balanced_tree=False)

    def ranked(tried: np.ndarray) -> np.ndarray:
        parts = np.array_split(tried, -(-len(tried) // AT_ONCE))
        counts = np.concatenate([positive[tree.query(centres[part], CELLS)[1]].sum(axis=1) for part in parts])
        return tried[np.argsort(-counts, kind="stable")]

    best = ranked(np.arange(0, len(centres), min(len(centres) // LEAST_TRIED, SPARSEST)))[:BEST]
    centre = centres[ranked(np.union1d(best, tree.query(centres[best], NEAR)[1]))[0]]
    distances, members = tree.query(centre, CELLS)
    return HotSpot(100 * float(positive[members].mean()), centre[0].item(), centre[1].item(), distances[-1].item())
