"""Detectron2's region proposal network, run on a whole batch at once."""

from dataclasses import dataclass

import torch
from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY
from detectron2.modeling.proposal_generator import RPN
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import nms

from uda.modeling.detectron.boxes import (
    batch_iou,
    centred_on_doubt,
    clip,
    delta_error,
    has_area,
    local_nms,
    subsample,
    take,
)


@dataclass
class AnchorScores:
    grids: list[Tensor]  # the anchors of each level, (H, W, A, 4)
    anchors: Tensor  # (N, 4)
    logits: Tensor  # (B, N)
    deltas: Tensor  # (B, N, 4)


def label_anchors(grids: list[Tensor], boxes: Tensor, low: float, high: float) -> tuple[Tensor, Tensor]:
    """Positive and negative anchors, each (B, N), by the rules of Detectron2's `Matcher`.

    On a grid an overlap is a row term times a column term, and so is shared / (sum of areas),
    which orders pairs as IoU does. That spares most of the boxes × anchors work.
    """
    left, top, right, bottom = boxes[..., None, None].unbind(2)  # (B, G, 1, 1)
    terms = []
    for grid in grids:
        xs, ys = grid[0].permute(2, 1, 0), grid[:, 0].permute(2, 1, 0)  # (4, A, W) and (4, A, H)
        across = (xs[2].minimum(right) - xs[0].maximum(left)).clamp(min=0)
        down = (ys[3].minimum(bottom) - ys[1].maximum(top)).clamp(min=0)
        areas = ((xs[2] - xs[0]) * (xs[3] - xs[1]))[:, :1] + (right - left) * (bottom - top)
        terms.append((down, across / areas))
    peaks = [down.amax(3) * across.amax(3) for down, across in terms]  # (B, G, A)
    best = torch.cat(peaks, 2).amax(2, keepdim=True)
    tie = 1 - 1e-5
    ratios, nearest = [], []
    for (down, across), peak in zip(terms, peaks, strict=True):
        ratios.append((down[..., None] * across[..., None, :]).amax(1).permute(0, 2, 3, 1).flatten(1))
        rows = (down >= tie * down.amax(3, keepdim=True)) & ((peak >= tie * best) & (best > 0))[..., None]
        columns = across >= tie * across.amax(3, keepdim=True)
        nearest.append(torch.einsum("bgah,bgaw->bhwa", rows.float(), columns.float()).flatten(1) > 0)
    ratio = torch.cat(ratios, 1)
    positive = (ratio >= high / (1 + high)) | torch.cat(nearest, 1)
    return positive, (ratio < low / (1 + low)) & ~positive


@PROPOSAL_GENERATOR_REGISTRY.register()
class BatchedRPN(RPN):
    """It has RPN's weights and keeps its `forward`, so either can check the other."""

    def score_anchors(self, features: dict[str, Tensor]) -> AnchorScores:
        maps = [features[name] for name in self.in_features]
        anchors = [boxes.tensor for boxes in self.anchor_generator(maps)]
        logits, deltas = (
            torch.cat([level.permute(0, 2, 3, 1).flatten(1) for level in levels], 1).float()
            for levels in self.rpn_head(maps)
        )
        grids = [boxes.view(*level.shape[2:], -1, 4) for boxes, level in zip(anchors, maps, strict=True)]
        return AnchorScores(grids, torch.cat(anchors), logits, deltas.unflatten(1, (-1, 4)))

    def batch_losses(self, scores: AnchorScores, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Losses of the first len(boxes) images, each (B,), whose mean is Detectron2's loss."""
        count = len(boxes)
        positive, negative = label_anchors(scores.grids, boxes, *self.anchor_matcher.thresholds[1:3])
        negative &= ~centred_on_doubt(scores.anchors.expand(count, -1, -1), labels)
        most_positive = int(self.batch_size_per_image * self.positive_fraction)
        index, is_object, is_real = subsample(positive, negative, self.batch_size_per_image, most_positive)
        objectness = F.binary_cross_entropy_with_logits(
            scores.logits[:count].gather(1, index), is_object.float(), is_real.float(), reduction="none"
        )
        index, is_object = index[:, :most_positive], is_object[:, :most_positive]
        anchors = scores.anchors[index]
        wanted = take(boxes, batch_iou(anchors, boxes).argmax(2))
        error = delta_error(
            take(scores.deltas[:count], index), anchors, wanted, is_object, self.box2box_transform.weights
        )
        return {
            name: loss.sum(1) * (self.loss_weight[name] / self.batch_size_per_image)
            for name, loss in (("loss_rpn_cls", objectness), ("loss_rpn_loc", error))
        }

    @torch.no_grad()
    def training_proposals(self, scores: AnchorScores, size: tuple[int, int]) -> Tensor:
        """(B, K, 4), best first and padded with zeros."""
        logits, index = scores.logits.topk(min(self.pre_nms_topk[True], scores.logits.shape[1]))
        boxes = self._decode(take(scores.deltas, index), scores.anchors[index], size)
        proposals = boxes.new_zeros(len(boxes), self.post_nms_topk[True], 4)
        for image, (candidates, objectness) in enumerate(zip(boxes, logits, strict=True)):
            kept = nms(candidates, objectness, self.nms_thresh)[: proposals.shape[1]]
            proposals[image, : len(kept)] = candidates[kept]
        return proposals

    def likely_proposals(self, scores: AnchorScores, size: tuple[int, int], floor: float) -> Tensor:
        """(R, 4) for one image: the best anchor of each position that passes `floor`. No count caps them."""
        logits, shape = scores.logits[0].view(-1, scores.grids[0].shape[2]).max(1)
        position = torch.nonzero(logits.sigmoid() > floor)[:, 0]
        index = position * scores.grids[0].shape[2] + shape[position]
        boxes = self._decode(scores.deltas[0, index], scores.anchors[index], size)
        real = has_area(boxes)
        return boxes[real][local_nms(boxes[real], logits[position][real], self.nms_thresh)]

    def _decode(self, deltas: Tensor, anchors: Tensor, size: tuple[int, int]) -> Tensor:
        boxes = self.box2box_transform.apply_deltas(deltas.reshape(-1, 4), anchors.reshape(-1, 4))
        return clip(boxes.view_as(anchors), *size)
