"""The dense model: for every other pixel, whether it is in a nucleus, how central it is, and the way to the centre."""

from collections.abc import Sequence
from typing import Any

import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from uda.data.patches import SMALLEST_OBJECT
from uda.layers.unet import UNet
from uda.modeling.adaptation import Adaptation
from uda.modeling.discriminators import Features, Level
from uda.modeling.registry import META_ARCH_REGISTRY
from uda.objects.masks import IGNORE
from uda.segment.decoding import CENTRE, DOWN, FOREGROUND, OFFSET_UNIT, RIGHT, STRIDE

PIXEL_MEAN, PIXEL_SCALE = 153, 1 / 64
OFFSET_WEIGHT = 2
EMPTY_AREA = 20  # sites; it keeps the Dice loss of a patch with no nuclei finite
LEAST_RADIUS = 3  # sites; the offsets of smaller objects weigh no more than theirs


def normalize(images: Tensor) -> Tensor:
    return (images.float() - PIXEL_MEAN) * PIXEL_SCALE


def dense_targets(labels: Tensor, most_objects: int) -> tuple[Tensor, Tensor, Tensor]:
    """(B, H, W) → for each site, the offset (2, B, h, w) to its object's centroid, its centredness, and the radius.

    Centredness falls from 1 at the centroid to 0 on the ellipse that has the object's second moments.
    """
    sites = F.max_pool2d(labels.float(), STRIDE).long().clamp(min=0)
    count, height, width = sites.shape
    owner = sites + (most_objects + 1) * torch.arange(count, device=sites.device)[:, None, None]

    def totals(values: Tensor) -> Tensor:
        sums = values.new_zeros(count * (most_objects + 1))
        return sums.scatter_add_(0, owner.flatten(), values.expand(sites.shape).flatten())[owner]

    y, x = (torch.arange(side, dtype=torch.float, device=sites.device) for side in (height, width))
    y = y[:, None]
    area = totals(torch.ones_like(y))
    down, right = totals(y) / area - y, totals(x) / area - x
    yy, xx, xy = totals(down * down) / area + 0.1, totals(right * right) / area + 0.1, totals(down * right) / area
    squared_distance = (xx * down**2 + yy * right**2 - 2 * xy * down * right) / (xx * yy - xy**2)
    centredness = (1 - squared_distance / 4).clamp(min=0) * (sites > 0)
    return torch.stack([down, right]), centredness, (area / torch.pi).sqrt()


def dense_losses(maps: Tensor, labels: Tensor, most_objects: int, dice_weight: float = 0.0) -> dict[str, Tensor]:
    """Each loss of each image, (B,). Ignored pixels add nothing."""
    offset, centredness, radius = dense_targets(labels, most_objects)
    share, doubt = (F.avg_pool2d(flags.float(), STRIDE) for flags in (labels > 0, labels == IGNORE))
    known, inside = (doubt == 0).float(), (share > 0).float()

    def entropy(channel: int, truth: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(maps[:, channel], truth, known, reduction="none").mean((1, 2))

    error = (maps[:, DOWN] * OFFSET_UNIT - offset[0]).abs() + (maps[:, RIGHT] * OFFSET_UNIT - offset[1]).abs()
    weight = inside / radius.clamp(min=LEAST_RADIUS) / inside.sum((1, 2)).mean().clamp(min=25)
    losses = {
        "loss_semantic": entropy(FOREGROUND, share),
        "loss_centre": entropy(CENTRE, centredness),
        "loss_offset": OFFSET_WEIGHT * (error * weight).sum((1, 2)),
    }
    if dice_weight:
        found, true = maps[:, FOREGROUND].sigmoid() * known, share * known
        both = (found.square() + true.square()).sum((1, 2))
        losses["loss_dice"] = dice_weight * (found - true).square().sum((1, 2)) / (both + EMPTY_AREA)
    return losses


@META_ARCH_REGISTRY.register()
class DenseSegmenter(nn.Module):
    def __init__(self, *, widths: Sequence[int], adaptation: Adaptation, dice_weight: float = 0.0) -> None:
        super().__init__()
        self.network, self.adaptation, self.dice_weight = UNet(widths, outputs=4), adaptation, dice_weight

    @classmethod
    def from_config(cls, cfg: CfgNode) -> "DenseSegmenter":
        widths = cfg.MODEL.DENSE.WIDTHS
        pyramid = {f"p{level}": Level(width, 2**level) for level, width in enumerate(widths[1:], 2)}
        return cls(
            widths=widths, adaptation=Adaptation.from_config(cfg, pyramid), dice_weight=cfg.MODEL.DENSE.DICE_WEIGHT
        )

    def extract(self, images: Tensor) -> dict[str, Tensor]:
        """(B, 3, H, W) RGB from 0 to 255 → the feature pyramid."""
        levels = self.network.pyramid(normalize(images).contiguous(memory_format=torch.channels_last))
        return {f"p{level}": features for level, features in enumerate(levels, 2)}

    def forward(self, batch: Any) -> Any:
        """In training, a `Batch` → losses and curves. Otherwise (B, 3, H, W) → the maps, (B, 4, H / 2, W / 2)."""
        pyramid = self.extract(batch["images"] if self.training else batch)
        maps = self.network.head(pyramid["p2"]).float()
        if not self.training:
            return maps
        labels = batch["labels"]
        losses = dense_losses(
            maps[: len(labels)].contiguous(), labels, labels[0].numel() // SMALLEST_OBJECT, self.dice_weight
        )
        is_read = self.adaptation.discriminators or self.adaptation.losses
        semantic = F.avg_pool2d(maps[:, FOREGROUND, None], 2) if is_read else None
        return self.adaptation(losses, Features(pyramid, semantic), batch["source_count"], batch["progress"])
