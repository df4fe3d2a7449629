"""From the dense model's maps to objects, in a few passes over the image."""

import cv2
import numpy as np

from uda.inference.backend import Objects

# The maps, at half the input's size: two logits, then the offset to the object's centroid.
FOREGROUND, CENTRE, DOWN, RIGHT = range(4)
STRIDE = 2
OFFSET_UNIT = 8.0  # cells of the maps, as are the lengths below

HOPS = 2  # a vote moves on by the offset where it lands, which gathers those of long nuclei
VOTE_BLUR = 1.5
PEAK_AREA = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
LEAST_PEAK = 0.3  # about four votes in one place
FARTHEST_VOTE = 8
NEIGHBOURS = np.ones((3, 3), np.uint8)


def decode(maps: np.ndarray, mask_threshold: float, size: tuple[int, int], scale: tuple[float, float]) -> Objects:
    """Each foreground cell votes for its centroid, and joins the peak of the votes that is nearest to its own.

    `maps` is (4, h, w). The labels have `size`, and `scale` (y, x) pixels to a cell.
    """
    shape, cut = maps.shape[1:], np.log(max(mask_threshold, 1e-9) / max(1 - mask_threshold, 1e-9)).item()
    voters = np.flatnonzero(maps[FOREGROUND] > cut)
    landing, votes = _landings(maps), voters
    for _ in range(HOPS):
        votes = landing[votes]
    tally = np.bincount(votes, minlength=landing.size).astype(np.float32).reshape(shape)
    tally = cv2.GaussianBlur(tally, (0, 0), VOTE_BLUR, borderType=cv2.BORDER_CONSTANT)
    not_peak = tally < np.maximum(cv2.dilate(tally, PEAK_AREA), LEAST_PEAK)
    if not_peak.all():
        return Objects(np.zeros(size, np.int32), np.empty(0, np.float32))
    distance, nearest = cv2.distanceTransformWithLabels(not_peak.view(np.uint8), cv2.DIST_L2, 3)
    owners = nearest.ravel()[votes] * (distance.ravel()[votes] < FARTHEST_VOTE)
    logits = np.full(owners.max() + 1, -30, np.float32)
    np.maximum.at(logits, owners, maps[CENTRE].ravel()[voters])

    cells = np.zeros(shape, np.uint16 if len(logits) <= 2**16 else np.float32)
    cells.ravel()[voters] = owners
    # The enlarged foreground reaches a little into the cells round an object.
    cells = cv2.dilate(cells, NEIGHBOURS)
    cells.ravel()[voters] = owners
    labels, foreground = (
        cv2.resize(plane, None, fx=scale[1], fy=scale[0], interpolation=method)[: size[0], : size[1]]
        for plane, method in ((cells, cv2.INTER_NEAREST_EXACT), (maps[FOREGROUND], cv2.INTER_LINEAR))
    )
    labels = labels * (foreground > cut)
    return Objects(labels if labels.dtype == np.uint16 else labels.astype(np.int32), 1 / (1 + np.exp(-logits[1:])))


def _landings(maps: np.ndarray) -> np.ndarray:
    """For each cell, the flat index of the cell that its offset points at."""
    height, width = maps.shape[1:]
    rows, columns = np.arange(height, dtype=np.float32)[:, None], np.arange(width, dtype=np.float32)
    y = (maps[DOWN] * OFFSET_UNIT + (rows + 0.5)).clip(0, height - 1).astype(np.int32)
    x = (maps[RIGHT] * OFFSET_UNIT + (columns + 0.5)).clip(0, width - 1).astype(np.int32)
    return (y * width + x).ravel()
