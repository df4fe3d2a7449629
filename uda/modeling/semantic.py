"""What semantic heads share: their output as one logit, and its loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uda.objects.masks import IGNORE


def foreground_logit(head: nn.Module, features: dict[str, Tensor]) -> Tensor:
    """(B, 1, h, w), from any head with Detectron2's `layers` method and two classes."""
    logits = head.layers(features).float()  # type: ignore[operator]
    return logits[:, 1:] - logits[:, :1]


def cross_entropy(logit: Tensor, labels: Tensor) -> Tensor:
    """Two-class cross-entropy of each image at the labels' size, (B,). Doubtful pixels add nothing."""
    logit = F.interpolate(logit, labels.shape[1:], mode="bilinear")[:, 0]
    known = (labels != IGNORE).float()
    return F.binary_cross_entropy_with_logits(logit, (labels > 0).float(), known, reduction="none").mean((1, 2))


def structure_loss(logit: Tensor, labels: Tensor) -> Tensor:
    """Boundary-weighted BCE plus weighted IoU of each image, (B,) (Wei et al., AAAI 2020).

    A pixel weighs 1 + 5·|its label − the mean label of its 31×31 neighbourhood|.
    """
    logit = F.interpolate(logit, labels.shape[1:], mode="bilinear")[:, 0]
    truth = (labels > 0).float()
    sums = F.pad(truth, (16, 15, 16, 15)).cumsum(1).cumsum(2)
    local = (sums[:, 31:, 31:] - sums[:, :-31, 31:] - sums[:, 31:, :-31] + sums[:, :-31, :-31]) / 31**2
    weight = (1 + 5 * (local - truth).abs()) * (labels != IGNORE)
    entropy = F.binary_cross_entropy_with_logits(logit, truth, weight, reduction="none").sum((1, 2))
    probability = torch.sigmoid(logit)
    shared = (probability * truth * weight).sum((1, 2))
    union = ((probability + truth) * weight).sum((1, 2)) - shared
    return entropy / weight.sum((1, 2)).clamp(min=1) + 1 - (shared + 1) / (union + 1)
