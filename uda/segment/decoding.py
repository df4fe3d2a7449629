"""From the dense model's maps to objects, in a few passes over the image."""

import math
from itertools import product

import cv2
import numpy as np

from uda.segment.backend import Objects

# The maps, at half the input's size: two logits, then the offset to the object's centroid.
MAPS = ("foreground", "centre", "down", "right")
FOREGROUND, CENTRE, DOWN, RIGHT = range(len(MAPS))
STRIDE = 2
OFFSET_UNIT = 8.0  # sites, which are the pixels of the maps, as are the lengths below

HOPS = 2  # a vote moves on by the offset where it lands, which gathers those of long nuclei
VOTE_BLUR = 1.5
PEAK_AREA = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
LEAST_PEAK = 0.3  # about four votes in one place
FARTHEST_VOTE = 8
DEEPEST_DIP = 0.97  # of the weaker object's score; centredness is lower all along a true border
LEAST_LEAD = 0.7  # of an object's mean foreground logit over the cut, which is twice the odds
LOGIT_STEPS = 16  # to a unit, when the foreground is enlarged in 8 bits
NEIGHBOURS = np.ones((3, 3), np.uint8)
_STEPS = np.array(
    sorted(product(range(1 - FARTHEST_VOTE, FARTHEST_VOTE), repeat=2), key=lambda step: math.hypot(*step))
)
_RINGS = np.split(_STEPS, np.searchsorted(np.hypot(*_STEPS.T), (1.5, 3.5, FARTHEST_VOTE)))[:-1]


def decode(maps: np.ndarray, mask_threshold: float, size: tuple[int, int], scale: tuple[float, float]) -> Objects:
    """Each foreground site votes for its centroid, and joins the peak of the votes that is nearest to its own.

    `maps` is (4, h, w). The labels have `size`, and `scale` (y, x) pixels to a site.
    """
    shape, cut = maps.shape[1:], np.log(max(mask_threshold, 1e-9) / max(1 - mask_threshold, 1e-9)).item()
    voters = np.flatnonzero(maps[FOREGROUND] > cut)
    landing, votes = _landings(maps), voters
    for _ in range(HOPS):
        votes = landing.take(votes)
    tally = np.zeros(shape, np.float32)
    np.add.at(tally.ravel(), votes, np.float32(1))
    tally = cv2.GaussianBlur(tally, (0, 0), VOTE_BLUR, borderType=cv2.BORDER_CONSTANT)
    is_peak = tally >= np.maximum(cv2.dilate(tally, PEAK_AREA), LEAST_PEAK)
    if not is_peak.any():
        return Objects(np.zeros(size, np.int32), np.empty(0, np.float32))
    owners = _nearest_peaks(is_peak, votes)
    sites = np.zeros(shape, np.uint16 if owners.max() < 2**16 else np.float32)
    sites.ravel()[voters] = owners
    highest = np.full(owners.max() + 1, -np.inf, np.float32)
    np.maximum.at(highest, owners, maps[CENTRE].take(voters))
    scores = _probabilities(highest)
    owners = _joined(sites, maps[CENTRE], scores).take(owners)
    # An object that barely passes the cut all over has a ragged outline, drawn by the noise.
    scores[np.bincount(owners, maps[FOREGROUND].take(voters) - (cut + LEAST_LEAD), len(scores)) < 0] /= 2

    # The enlarged foreground reaches a little into the sites round an object.
    sites.ravel()[voters] = owners
    sites = cv2.dilate(sites, NEIGHBOURS)
    sites.ravel()[voters] = owners
    lead = cv2.addWeighted(
        maps[FOREGROUND], LOGIT_STEPS, maps[FOREGROUND], 0, 127.5 - LOGIT_STEPS * cut, dtype=cv2.CV_8U
    )
    # At a whole scale the two give the same, and the plain one is faster.
    nearest = cv2.INTER_NEAREST if scale == (STRIDE, STRIDE) else cv2.INTER_NEAREST_EXACT
    labels, lead = (
        cv2.resize(plane, None, fx=scale[1], fy=scale[0], interpolation=method)[: size[0], : size[1]]
        for plane, method in ((sites, nearest), (lead, cv2.INTER_LINEAR_EXACT))
    )
    # Between two objects a median takes the one with more of the pixels round about, which smooths their border.
    labels = cv2.medianBlur(labels, 3)
    labels *= lead > 127
    return Objects(labels if labels.dtype == np.uint16 else labels.astype(np.int32), scores[1:])


def _probabilities(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def _nearest_peaks(is_peak: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """For each vote, its peak's number, or 0. Nearly all land beside one, so few are left for the wider searches."""
    width, places = is_peak.shape[1] + 2 * FARTHEST_VOTE, np.flatnonzero(is_peak)
    peaks = np.zeros((len(is_peak) + 2 * FARTHEST_VOTE) * width, np.int32)

    def padded(flat: np.ndarray) -> np.ndarray:
        return flat + flat // is_peak.shape[1] * (2 * FARTHEST_VOTE) + FARTHEST_VOTE * (width + 1)

    peaks[padded(places)] = np.arange(1, len(places) + 1)
    found, is_voted = np.empty(is_peak.size, np.intp), np.zeros(is_peak.size, bool)
    is_voted[votes] = True
    left = np.flatnonzero(is_voted)
    for ring in _RINGS:
        seen = peaks.take(padded(left)[:, None] + ring @ (width, 1))
        found[left] = nearest = seen[np.arange(len(left)), (seen > 0).argmax(axis=1)]
        left = left[nearest == 0]
    return found.take(votes)


def _joined(sites: np.ndarray, centre: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The object that each becomes. A cut is undone unless centredness dips there, as it does between nuclei."""
    flat, width, count = sites.ravel(), sites.shape[1], len(scores)
    pairs, heights, is_taken = [], [], flat > 0
    for step in (1, width):
        cut = np.flatnonzero((flat[:-step] != flat[step:]) & is_taken[:-step] & is_taken[step:])
        cut = cut[(cut + step) % width >= cut % width]  # a row does not go on into the next
        own, other = flat[cut].astype(np.int64), flat[cut + step].astype(np.int64)
        pairs.append(np.where(scores[own] < scores[other], own * count + other, other * count + own))
        heights.append(_probabilities(centre.take(cut)) + _probabilities(centre.take(cut + step)))
    borders, index, lengths = np.unique(np.concatenate(pairs), return_inverse=True, return_counts=True)
    (weaker, stronger), height = np.divmod(borders, count), np.zeros(len(borders), np.float32)
    np.maximum.at(height, index, np.concatenate(heights) / 2)
    false = np.flatnonzero(height > DEEPEST_DIP * scores[weaker])
    false = false[np.argsort(lengths[false], kind="stable")]  # so that the longest border has the last word
    becomes = np.arange(count)
    becomes[weaker[false]] = stronger[false]
    return becomes[becomes][becomes[becomes]]


def _landings(maps: np.ndarray) -> np.ndarray:
    """For each site, the flat index of the site that its offset points at."""
    height, width = maps.shape[1:]
    rows, columns = np.arange(height, dtype=np.float32)[:, None], np.arange(width, dtype=np.float32)
    y, x = maps[DOWN] * OFFSET_UNIT, maps[RIGHT] * OFFSET_UNIT
    for places, own, side in ((y, rows, height), (x, columns, width)):
        places += own + 0.5
        places.clip(0, side - 1, out=places)
    return y.astype(np.int32) * width + x.astype(np.int32)
