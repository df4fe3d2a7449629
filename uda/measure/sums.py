"""The sum of each of many planes over each zone of a label image."""

from collections.abc import Callable, Sequence

import numpy as np

CACHED_VALUES = 2**18  # so many are unmixed, summed and picked without leaving the processor's cache


def zone_sums(zones: np.ndarray, count: int, planes_of: Callable[[slice], Sequence]) -> np.ndarray:
    """(planes, count), by the zones' values, with nothing for zone 0. `planes_of` gives some rows of every plane.

    Sums run down the columns and start again at each border, so that a row of all the planes is added at once.
    """
    (height, width), depth, picked, owners = zones.shape, len(planes_of(slice(1))), [], []
    rows = max(1, CACHED_VALUES // (depth * width))
    band, carried = np.empty((rows, depth, width), np.float32), np.zeros((depth, width), np.float32)
    goes_on = np.zeros(zones.shape, bool)
    np.equal(zones[1:], zones[:-1], out=goes_on[:-1])
    is_last = (zones > 0) > goes_on
    for top in range(0, height, rows):
        part = slice(top, top + rows)
        for into, plane in zip(band[: height - top].swapaxes(0, 1), planes_of(part), strict=True):
            into[:] = plane
        for row, kept in zip(band, goes_on[part].astype(np.float32), strict=False):
            row += carried
            np.multiply(row, kept, out=carried)
        places = np.flatnonzero(is_last[part])
        owners.append(zones[part].take(places))
        places += places // width * ((depth - 1) * width)
        picked.append([band.ravel()[plane * width :].take(places) for plane in range(depth)])
    index = np.concatenate(owners).astype(np.intp)
    weights = (np.concatenate(parts, dtype=float) for parts in zip(*picked, strict=True))
    return np.array([np.bincount(index, each, count) for each in weights])
