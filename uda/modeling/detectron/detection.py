"""Mask R-CNN's inference on one tile, with masks left inside their boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from uda.modeling.detectron.boxes import clip, has_area, local_nms
from uda.modeling.detectron.pdam import PDAM
from uda.modeling.detectron.views import View

# Regions pass the heads in chunks that stay in cache and bound the memory.
BOX_CHUNK, MASK_CHUNK = 512, 64


@dataclass(frozen=True)
class DetectionSettings:
    views: Sequence[View]
    score_threshold: float
    objectness_floor: float


@dataclass
class Detections:
    boxes: Tensor  # (N, 4), best first
    scores: Tensor  # (N,)
    masks: Tensor  # (N, 28, 28) probabilities over each box


def _in_chunks(function: Callable[[Tensor], Tensor], boxes: Tensor, size: int) -> Tensor:
    """Chunks are padded to one size, because CPU kernels are compiled anew for each shape."""
    padded = torch.cat([boxes, boxes.new_zeros(-len(boxes) % size or size * (not len(boxes)), 4)])
    return torch.cat([function(chunk[None]) for chunk in padded.split(size)])[: len(boxes)]


@torch.no_grad()
def detect(model: PDAM, image: Tensor, settings: DetectionSettings) -> Detections:
    """The objects of a (3, H, W) image.

    Every view judges the same regions, so scores, boxes and masks are plain means over the views.
    """
    size = (image.shape[1], image.shape[2])
    heads, views = model.roi_heads, settings.views
    tables = []
    for view in views:
        pyramid = model.extract(view.apply(image[None]))
        tables.append(heads.table(pyramid))
        if len(tables) == 1:
            anchors = model.proposal_generator.score_anchors(pyramid)
            proposals = model.proposal_generator.likely_proposals(anchors, size, settings.objectness_floor)
            proposals = view.undo_boxes(proposals, *size)

    def judge(regions: Tensor) -> Tensor:
        opinions = []
        for view, table in zip(views, tables, strict=True):
            seen = view.apply_to_boxes(regions[0], *size)
            logits, deltas = heads.classify(table, seen[None])
            refined = heads.box_predictor.box2box_transform.apply_deltas(deltas[0], seen)
            opinions.append(torch.cat([view.undo_boxes(refined, *size), logits.sigmoid().T], 1))
        return torch.stack(opinions).mean(0)

    def outline(regions: Tensor) -> Tensor:
        opinions = [
            view.undo(heads.mask_logits(table, view.apply_to_boxes(regions[0], *size)[None]))
            for view, table in zip(views, tables, strict=True)
        ]
        return torch.stack(opinions).mean(0)

    judged = _in_chunks(judge, proposals, BOX_CHUNK)
    boxes, scores = clip(judged[:, :4], *size), judged[:, 4]
    likely = (scores > settings.score_threshold) & has_area(boxes)
    boxes, scores = boxes[likely], scores[likely]
    kept = local_nms(boxes, scores, heads.box_predictor.test_nms_thresh)
    boxes, scores = boxes[kept], scores[kept]
    masks = _in_chunks(outline, boxes, MASK_CHUNK)
    return Detections(boxes, scores, masks.sigmoid())
