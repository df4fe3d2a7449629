"""Patches with more or fewer nuclei. Pasting some among others makes crowds whose borders are known exactly."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from uda.data.patches import Crops, Patch, pick, tidy
from uda.objects.masks import grow, soft

MOST_ON_OTHERS, MOST_HIDDEN = 0.25, 0.3  # of a pasted nucleus, and of one that it is pasted on
SOFT_EDGE = 0.8
GLOW = 3  # px around a nucleus that still show it


@dataclass(frozen=True)
class Crowded:
    crops: Crops
    share: float  # of the patches
    decoy_share: float = 0.0

    def draw(self, rng: np.random.Generator, size: int) -> Patch:
        if not (self.share or self.decoy_share):
            return self.crops.draw(rng, size)
        crop = partial(replace(self.crops, images=[pick(rng, self.crops.images)]).draw, rng, size)
        patch = crop()
        if self.decoy_share and rng.random() < self.decoy_share:
            patch = with_decoys(patch, crop(), crop())
        return pasted(patch, crop()) if rng.random() < self.share else patch


def pasted(under: Patch, over: Patch) -> Patch:
    """`under` with those nuclei of `over` that find room in it."""
    assert under.labels is not None and over.labels is not None
    old, new = under.labels.clip(0), over.labels.clip(0)

    def covered(labels: np.ndarray, flags: np.ndarray) -> np.ndarray:
        areas = np.bincount(labels.ravel())
        return np.bincount(labels[flags], minlength=len(areas)) / np.maximum(areas, 1)

    fits = covered(new, under.labels != 0) < MOST_ON_OTHERS
    fits[0] = False
    hidden = covered(old, fits[new]) > MOST_HIDDEN
    hidden[0] = False
    fits[new[hidden[old]]] = False
    added = fits[new]
    return Patch(_blended(under, over, added), tidy(np.where(added, new + old.max(), under.labels)))


def with_decoys(under: Patch, over: Patch, shapes: Patch) -> Patch:
    """`under` with background of `over` cut to the shapes of nuclei, so that no pasted edge gives a nucleus away."""
    assert under.labels is not None and over.labels is not None and shapes.labels is not None
    decoys = (shapes.labels > 0) & ~grow(over.labels != 0, GLOW) & ~grow(under.labels != 0, 1)
    return Patch(_blended(under, over, decoys), under.labels)


def _blended(under: Patch, over: Patch, where: np.ndarray) -> np.ndarray:
    opacity = soft(where, SOFT_EDGE)
    return cv2.blendLinear(over.pixels, under.pixels, opacity, 1 - opacity)


def coverage_of(patch: Patch) -> float:
    return float(np.mean(np.asarray(patch.labels) > 0))


def thinned(rng: np.random.Generator, patch: Patch, coverage: float) -> Patch:
    """A patch with an even background, less enough of its nuclei that the rest cover about this share of it."""
    assert patch.labels is not None
    labels = patch.labels.clip(0)
    if labels.all():
        return patch
    dropped = (rng.random(labels.max() + 1) * coverage_of(patch) > coverage)[labels] & (labels > 0)
    gone = dropped | (grow(dropped, GLOW) & (labels == 0))
    background = np.median(patch.pixels[labels == 0], axis=0).astype(np.uint8)
    return Patch(np.where(gone[..., None], background, patch.pixels), tidy(patch.labels * ~gone))
