"""Tissue from too far away to show nuclei, which teaches that glands, clusters and strokes of ink are none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uda.data.patches import Crops, Patch, PatchSource
from uda.io.images import resize

REDUCTION, SCALES = 8, (0.8, 1.6)
LEAST_SIDE = 48


def distant_views(images: Sequence[Patch]) -> Crops:
    sizes = [tuple(side // REDUCTION for side in image.pixels.shape[:2]) for image in images]
    large = [(image, size) for image, size in zip(images, sizes, strict=True) if min(size) >= LEAST_SIDE]
    return Crops([Patch(resize(image.pixels, *size), np.zeros(size, np.int32)) for image, size in large], SCALES)


@dataclass(frozen=True)
class WithDistant:
    near: PatchSource
    distant: Crops
    share: float

    def draw(self, rng: np.random.Generator, size: int) -> Patch:
        is_distant = self.share and self.distant.images and rng.random() < self.share
        return (self.distant if is_distant else self.near).draw(rng, size)
