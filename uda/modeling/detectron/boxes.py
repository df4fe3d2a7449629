"""Box operations on padded batches. Their shapes are fixed, so a GPU never waits for the host."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import nms

from uda.objects.masks import IGNORE

NMS_CELL = 192


def batch_iou(first: Tensor, second: Tensor) -> Tensor:
    """(B, N, 4) and (B, M, 4) → (B, N, M). Padding boxes are all zeros and overlap nothing."""
    a = first.permute(2, 0, 1).contiguous()[..., None]
    b = second.permute(2, 0, 1).contiguous()[..., None, :]
    shared = (a[2:].minimum(b[2:]) - a[:2].maximum(b[:2])).clamp_(min=0)
    shared = shared[0] * shared[1]
    return shared / ((a[2:] - a[:2]).prod(0) + (b[2:] - b[:2]).prod(0) - shared).clamp_(min=1e-6)


def take(boxes: Tensor, index: Tensor) -> Tensor:
    """(B, N, 4) and (B, K) → (B, K, 4)."""
    return boxes.gather(1, index[..., None].expand(-1, -1, 4))


def clip(boxes: Tensor, height: int, width: int) -> Tensor:
    corners = boxes.nan_to_num().unflatten(-1, (2, 2))
    return torch.stack([corners[..., 0].clamp(0, width), corners[..., 1].clamp(0, height)], -1).flatten(-2)


def has_area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] > boxes[..., 0]) & (boxes[..., 3] > boxes[..., 1])


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def centred_on_doubt(boxes: Tensor, labels: Tensor) -> Tensor:
    """(B, N, 4) boxes and (B, H, W) labels → (B, N)."""
    height, width = labels.shape[1:]
    x, y = centres(boxes).long().unbind(-1)
    return labels.flatten(1).gather(1, y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) == IGNORE


def subsample(positive: Tensor, negative: Tensor, count: int, most_positive: int) -> tuple[Tensor, Tensor, Tensor]:
    """Draw `count` of each row's candidates, positives first, as Detectron2's `subsample_labels` does.

    Returns their indices, which are positive, and which are real rather than padding; each (B, count).
    """
    luck = torch.rand(positive.shape, device=positive.device)
    drawn = torch.where(positive, luck, -1).topk(min(most_positive, luck.shape[1]), sorted=False).indices
    chosen = torch.zeros_like(positive).scatter_(1, drawn, True) & positive
    priority, index = torch.where(chosen, 2, torch.where(negative, luck, -1)).topk(min(count, luck.shape[1]))
    return index, priority > 1, priority >= 0


def local_nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """Non-maximum suppression cell by cell, whose time grows with the number of boxes, not its square."""
    if boxes.is_cuda or len(boxes) < 1000:
        return nms(boxes, scores, threshold)
    cells = centres(boxes).div(NMS_CELL, rounding_mode="floor").long()
    survivors = []
    for row in cells[:, 1].unique():
        near_row = torch.nonzero((boxes[:, 3] > row * NMS_CELL) & (boxes[:, 1] < (row + 1) * NMS_CELL))[:, 0]
        left, right = boxes[near_row, 0], boxes[near_row, 2]
        for column in cells[near_row, 0].unique():
            near = near_row[(right > column * NMS_CELL) & (left < (column + 1) * NMS_CELL)]
            kept = near[nms(boxes[near], scores[near], threshold)]
            survivors.append(kept[(cells[kept, 0] == column) & (cells[kept, 1] == row)])
    kept = torch.cat(survivors)
    return kept[scores[kept].argsort(descending=True, stable=True)]


def delta_error(deltas: Tensor, boxes: Tensor, wanted: Tensor, counted: Tensor, weights: Sequence[float]) -> Tensor:
    """L1 error of R-CNN's box deltas, (B, K), and 0 where not `counted`.

    Detectron2's `get_deltas` would make the host check the boxes, and refuses padding.
    """
    size, wanted_size = ((box[..., 2:] - box[..., :2]).clamp(min=1e-3) for box in (boxes, wanted))
    shift, growth = (centres(wanted) - centres(boxes)) / size, (wanted_size / size).log()
    targets = [*shift.unbind(-1), *growth.unbind(-1)]
    target = torch.stack([weight * part for weight, part in zip(weights, targets, strict=True)], -1)
    return (deltas - target).abs().sum(-1) * counted
