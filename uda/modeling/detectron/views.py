"""Flips and quarter turns of tensors and boxes."""

import torch
from torch import Tensor

from uda.segment.views import ORIENTATIONS, Orientation


class View(Orientation):
    def _flip(self, images: Tensor) -> Tensor:
        axes = [-1] * self.flip_x + [-2] * self.flip_y
        return images.flip(axes) if axes else images

    def _flip_boxes(self, boxes: Tensor, height: int, width: int) -> Tensor:
        left, top, right, bottom = boxes.unbind(1)
        left, right = (width - right, width - left) if self.flip_x else (left, right)
        top, bottom = (height - bottom, height - top) if self.flip_y else (top, bottom)
        return torch.stack([left, top, right, bottom], 1)

    def apply(self, images: Tensor) -> Tensor:
        return self._flip(images).mT if self.transpose else self._flip(images)

    def undo(self, images: Tensor) -> Tensor:
        return self._flip(images.mT if self.transpose else images)

    def apply_to_boxes(self, boxes: Tensor, height: int, width: int) -> Tensor:
        """`height` and `width` are those of the original image, here and in `undo_boxes`."""
        flipped = self._flip_boxes(boxes, height, width)
        return flipped[:, [1, 0, 3, 2]] if self.transpose else flipped

    def undo_boxes(self, boxes: Tensor, height: int, width: int) -> Tensor:
        return self._flip_boxes(boxes[:, [1, 0, 3, 2]] if self.transpose else boxes, height, width)


VIEWS = tuple(View(*orientation) for orientation in ORIENTATIONS)
