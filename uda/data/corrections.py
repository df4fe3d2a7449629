"""Labels that the user gave for parts of the target. They outrank the teacher's."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from uda.data.patches import Patch
from uda.objects.masks import IGNORE
from uda.provenance.digests import pixel_digest


class Corrections:
    def __init__(self, patches: Sequence[Patch]) -> None:
        self._digest = cache(pixel_digest)  # the labelled image may be the target's, saved again
        self._by_image = defaultdict(list)
        for patch in patches:
            assert patch.place
            self._by_image[self._digest(patch.place[0])].append(patch)

    def over(self, image: Patch, labels: np.ndarray) -> np.ndarray:
        """The teacher's `labels` of a part of the target, with any corrections of that place on top."""
        if not (self._by_image and image.place):
            return labels
        for patch in self._by_image.get(self._digest(image.place[0]), ()):
            given = _moved(patch, image)
            known = given != IGNORE
            cut_through = np.isin(labels, labels[known & (labels > 0)])
            labels = np.where(known, given + (given > 0) * max(labels.max(), 0), np.where(cut_through, IGNORE, labels))
        return labels.astype(np.int32)


def _moved(patch: Patch, onto: Patch) -> np.ndarray:
    """Its labels in the other's pixels."""
    assert patch.place and onto.place
    (own, own_step), (other, other_step) = (
        (np.array(window[1::-1]), np.subtract(window[:1:-1], window[1::-1]) / each.pixels.shape[1::-1])
        for each, window in ((patch, patch.place[1]), (onto, onto.place[1]))
    )
    warp = np.c_[np.diag(other_step / own_step), (other - own + other_step / 2) / own_step - 0.5]
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(patch.labels, warp, onto.pixels.shape[1::-1], flags=flags, borderValue=IGNORE)
