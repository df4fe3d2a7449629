"""Training batches. Each is a function of its random generator, so a resumed run sees the same ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from scipy.ndimage import find_objects
from torch import Tensor

from uda.data.patches import Patch, PatchSource


class Batch(TypedDict):
    images: Tensor  # (B, 3, H, W), 0 to 255: source images, then target images
    labels: Tensor  # (L, H, W), for the first L images: the source's, then any that the user or the teacher labelled
    boxes: Tensor  # (L, G, 4), padded with zeros: box g outlines label g + 1
    source_count: int
    progress: float
    augmentation: tuple[float, int]  # its strength and seed; it is done on the model's device


def stack_pixels(patches: Sequence[Patch]) -> Tensor:
    """(B, 3, H, W) from 0 to 1."""
    return torch.from_numpy(np.stack([patch.pixels for patch in patches])).permute(0, 3, 1, 2).contiguous() / 255


def boxes_of(labels: np.ndarray) -> Tensor:
    boxes = np.zeros((len(labels), max(labels.max(), 1), 4), np.float32)
    for image, image_labels in enumerate(labels):
        for index, (rows, columns) in enumerate(find_objects(np.maximum(image_labels, 0))):
            boxes[image, index] = columns.start, rows.start, columns.stop, rows.stop
    return torch.from_numpy(boxes)


@dataclass
class SegmentationBatches:
    source: PatchSource
    source_count: int
    target: PatchSource | None
    target_count: int
    sizes: Sequence[int]
    augmentation: float
    vary: Callable[[np.random.Generator, Patch], Patch] | None = None
    corrected: Sequence[PatchSource] = ()  # each gives a patch of the target with the user's labels

    def __call__(self, rng: np.random.Generator, progress: float) -> Batch:
        size = int(rng.choice(self.sizes))
        patches = [self.source.draw(rng, size) for _ in range(self.source_count)]
        patches += [each.draw(rng, size) for each in self.corrected]
        if self.target is not None:
            patches += [self.target.draw(rng, size) for _ in range(self.target_count)]
        patches = [self.vary(rng, patch) for patch in patches] if self.vary else patches
        labels = np.stack([patch.labels for patch in patches if patch.labels is not None])
        images = np.stack([patch.pixels for patch in patches])
        return {
            "images": torch.from_numpy(images).permute(0, 3, 1, 2),
            "labels": torch.from_numpy(labels),
            "boxes": boxes_of(labels),
            "source_count": self.source_count,
            "progress": progress,
            "augmentation": (self.augmentation, int(rng.integers(2**63))),
        }
