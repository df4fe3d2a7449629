"""Mask R-CNN and the semantic models as backends."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from uda.imaging.network import padded
from uda.modeling.detectron.detection import DetectionSettings, detect
from uda.modeling.detectron.pdam import PDAM
from uda.modeling.detectron.views import VIEWS
from uda.modeling.precision import autocast
from uda.segment.backend import Objects
from uda.segment.card import ModelCard
from uda.trained.pasting import paste_masks


class _TorchBackend:
    threaded = False

    def __init__(self, model: Any, card: ModelCard, dtype: torch.dtype) -> None:
        self.model, self.card, self.dtype = model, card, dtype
        self.device, self.views = next(model.parameters()).device, VIEWS[: card.views]

    def _tensor(self, pixels: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(pixels)).to(self.device).permute(2, 0, 1)


class MaskRCNNBackend(_TorchBackend):
    def __init__(self, model: PDAM, card: ModelCard, dtype: torch.dtype, objectness_floor: float) -> None:
        super().__init__(model, card, dtype)
        self.settings = DetectionSettings(self.views, card.score_threshold, objectness_floor)
        self.grid = model.backbone.size_divisibility

    def find(self, pixels: np.ndarray, size: tuple[int, int]) -> Objects:
        with autocast(self.device, self.dtype):
            found = detect(self.model, self._tensor(padded(pixels, self.grid)), self.settings)
        boxes = found.boxes.cpu().numpy() * np.tile(np.divide(size, pixels.shape[:2])[::-1], 2)
        labels = paste_masks(boxes, found.masks.cpu().numpy(), size, self.card.mask_threshold)
        return Objects(labels, found.scores.cpu().numpy())


class SegmenterBackend(_TorchBackend):
    def logits(self, pixels: np.ndarray) -> np.ndarray:
        image = self._tensor(pixels)[None]
        with torch.no_grad(), autocast(self.device, self.dtype):
            logits = [view.undo(self.model(view.apply(image))) for view in self.views]
        return torch.stack(logits).mean(0)[0, 0].cpu().numpy()


def backend_for(
    model: Any, card: ModelCard, dtype: torch.dtype, objectness_floor: float
) -> MaskRCNNBackend | SegmenterBackend:
    if isinstance(model, PDAM):
        return MaskRCNNBackend(model, card, dtype, objectness_floor)
    return SegmenterBackend(model, card, dtype)
