"""What the values of a mask mean: binary, ids or a colouring."""

import numpy as np
from skimage.measure import label

from uda.errors import UserError

SMALLEST_REGION = 4
MOST_SPECKS = 200


def renumber(labels: np.ndarray) -> np.ndarray:
    """Number the objects 1…n, keeping their order and keeping 0 as background."""
    if labels.max(initial=0) > 4 * labels.size:
        return np.searchsorted(np.union1d(labels, np.zeros(1, labels.dtype)), labels).astype(np.int32)
    present = np.bincount(labels.ravel().astype(np.intp, copy=False), minlength=1) > 0
    present[0] = False
    return np.cumsum(present, dtype=np.int32)[labels]


def as_integers(mask: np.ndarray) -> np.ndarray:
    """One non-negative integer a pixel, from a grey (H, W) or colour (H, W, C) mask."""
    if mask.dtype.kind == "f" and not np.array_equal(mask, np.round(mask)):
        raise UserError("a mask must hold whole numbers. Threshold a probability map first.")
    if mask.dtype.kind in "if" and mask.min(initial=0) < 0:
        raise UserError("a mask must hold no negative value. Use 0 for background.")
    if mask.ndim == 3 and (mask == mask[..., :1]).all():
        mask = mask[..., 0]
    if mask.ndim == 2:
        return mask if mask.dtype.kind in "iu" else mask.astype(np.int64)
    if mask.ndim != 3 or mask.shape[2] != 3:
        raise UserError(f"a mask must be one plane or RGB, not of shape {mask.shape}.")
    colours = mask.astype(np.int64) @ (65536 ** np.arange(3))
    if colours.all():  # with no black, the commonest colour is the background
        values, counts = np.unique(colours, return_counts=True)
        colours[colours == values[counts.argmax()]] = 0
    return colours


def objects_in(mask: np.ndarray) -> np.ndarray:
    """Label image of a mask. Ids are kept whole. Otherwise each region of one value is an object."""
    values = as_integers(mask)
    ids = renumber(values)
    if ids.max() <= 1:  # a corner is all that can part two touching objects here
        return label(ids, connectivity=1).astype(np.int32)
    regions = label(ids, connectivity=2).astype(np.int32)
    if not _is_colouring(ids, regions):
        return ids
    if _is_soft_binary(values, ids):
        return label(values > 128, connectivity=1).astype(np.int32)
    if regions.max() > MOST_SPECKS and np.median(np.bincount(regions.ravel())) < 2:
        raise UserError(
            "most of its objects are single pixels, so it is a picture, or ids that were smoothed. "
            "Give a mask, resized only by nearest neighbour."
        )
    return regions


def _is_colouring(ids: np.ndarray, regions: np.ndarray) -> bool:
    """An id may be cut in pieces by objects that overlap it, but seldom lies in separate clumps."""
    value_count = int(ids.max())
    if regions.max() == value_count:
        return False
    value_of, clump_of = np.zeros((2, regions.max() + 1), np.int64)
    value_of[regions], clump_of[regions] = ids, label(ids > 0, connectivity=2)
    sizeable = np.bincount(regions.ravel()) >= SMALLEST_REGION
    sizeable[0] = False
    pairs = np.unique(np.stack([value_of[sizeable], clump_of[sizeable]]), axis=1)
    scattered = np.count_nonzero(np.bincount(pairs[0]) > 1)
    return bool(4 * scattered >= value_count or regions.max() >= 3 * value_count)


def _is_soft_binary(values: np.ndarray, ids: np.ndarray) -> bool:
    """A 0/255 mask that has been through JPEG or a smooth resize has many values, but most are near the ends."""
    return bool(ids.max() > 8 and values.max() == 255 and np.median(values[values > 32]) > 230)
