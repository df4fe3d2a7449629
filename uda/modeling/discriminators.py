"""PDAM's three domain discriminators (Liu et al., CVPR 2020)."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from fvcore.common.config import CfgNode
from fvcore.common.registry import Registry
from torch import Tensor, nn
from torch.nn import functional as F

from uda.errors import UserError

DISCRIMINATOR_REGISTRY = Registry("DISCRIMINATOR")


class Level(NamedTuple):
    channels: int
    stride: int


@dataclass
class Features:
    """What a segmenter shows its discriminators. Source images come first in the batch."""

    pyramid: dict[str, Tensor]  # (B, C, H, W), finest first
    semantic: Tensor | None = None  # foreground logits, (B, 1, H, W)
    regions: Callable[[], tuple[Tensor, Tensor]] | None = None  # box (B, K, D) and mask (B, K, C, H, W) features


class Discriminator(nn.Module):
    """Built as `cls(cfg, pyramid_shapes)`. A GRL goes between `select` and `forward`."""

    reweights: tuple[str, ...] = ()  # the task losses that its α scales

    @classmethod
    def build(cls, cfg: CfgNode, pyramid: dict[str, Level]) -> Self:
        return cls(cfg, pyramid)

    def select(self, features: Features) -> Tensor:
        """Its input, batch first. This step has no weights of its own."""
        raise NotImplementedError

    def forward(self, selected: Tensor) -> Tensor:
        """The logit that each position or region is from the source, (B, …)."""
        raise NotImplementedError


def _source_logit(logits: Tensor) -> Tensor:
    return logits[:, 0].float() - logits[:, 1].float()


@DISCRIMINATOR_REGISTRY.register()
class ImageLevel(Discriminator):
    reweights = ("loss_rpn_cls", "loss_rpn_loc", "loss_centre", "loss_offset")

    def __init__(self, *, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        convs = [nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.ReLU()) for a, b in pairwise((channels, *widths))]
        self.layers = nn.Sequential(*convs, nn.Conv2d(widths[-1], 2, 1))

    @classmethod
    def build(cls, cfg: CfgNode, pyramid: dict[str, Level]) -> Self:
        channels = list(pyramid.values())[-1].channels
        return cls(channels=channels, widths=cfg.MODEL.ADAPTATION.IMAGE_WIDTHS)

    def select(self, features: Features) -> Tensor:
        *finer, total = features.pyramid.values()
        for level in finer:
            pooled = F.avg_pool2d(level, level.shape[-1] // total.shape[-1])
            # A backbone with no neck has levels of other widths than its deepest.
            total = total + F.pad(pooled, (0, 0, 0, 0, 0, total.shape[1] - level.shape[1]))
        return total

    def forward(self, selected: Tensor) -> Tensor:
        return _source_logit(self.layers(selected))


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            nn.Conv2d(width, width, 3, padding=1), nn.LeakyReLU(0.2), nn.Conv2d(width, width, 3, padding=1)
        )

    def forward(self, features: Tensor) -> Tensor:
        return F.leaky_relu(features + super().forward(features), 0.2)


@DISCRIMINATOR_REGISTRY.register()
class SemanticLevel(Discriminator):
    reweights = ("loss_semantic", "loss_dice")

    def __init__(self, *, widths: tuple[int, ...], upsampling: int) -> None:
        super().__init__()
        self.upsampling = upsampling
        layers: list[nn.Module] = []
        for index, (a, b) in enumerate(pairwise((2, *widths))):
            kernel = 5 if index else 7
            layers += [nn.Conv2d(a, b, kernel, 2, kernel // 2), nn.LeakyReLU(0.2), _Residual(b)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(widths[-1], 2, 1))

    @classmethod
    def build(cls, cfg: CfgNode, pyramid: dict[str, Level]) -> Self:
        adaptation = cfg.MODEL.ADAPTATION
        return cls(widths=adaptation.SEMANTIC_WIDTHS, upsampling=4 // adaptation.SEMANTIC_STRIDE)

    def select(self, features: Features) -> Tensor:
        """Each class's share of the entropy, −p·log p."""
        if features.semantic is None:
            raise UserError("SemanticLevel needs the semantic branch. Set MODEL.SEMANTIC_ON True.")
        logit = features.semantic
        if self.upsampling > 1:
            logit = F.interpolate(logit, scale_factor=self.upsampling, mode="bilinear")
        log_p = F.logsigmoid(torch.cat([-logit, logit], 1))
        return -log_p.exp() * log_p

    def forward(self, selected: Tensor) -> Tensor:
        return _source_logit(self.layers(selected))


@DISCRIMINATOR_REGISTRY.register()
class InstanceLevel(Discriminator):
    reweights = ("loss_cls", "loss_box_reg", "loss_mask")

    def __init__(self, *, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        hidden = [nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Dropout(0.5)) for a, b in pairwise((channels, *widths))]
        self.layers = nn.Sequential(*hidden, nn.Linear(widths[-1], 1))

    @classmethod
    def build(cls, cfg: CfgNode, pyramid: dict[str, Level]) -> Self:
        channels = cfg.MODEL.ROI_BOX_HEAD.FC_DIM
        if channels != 4 * cfg.MODEL.ROI_MASK_HEAD.CONV_DIM:
            raise UserError("InstanceLevel needs MODEL.ROI_BOX_HEAD.FC_DIM = 4 × MODEL.ROI_MASK_HEAD.CONV_DIM.")
        return cls(channels=channels, widths=cfg.MODEL.ADAPTATION.INSTANCE_WIDTHS)

    def select(self, features: Features) -> Tensor:
        if features.regions is None:
            raise UserError("Only Mask R-CNN has regions. Take InstanceLevel out of MODEL.ADAPTATION.LEVELS.")
        box, mask = features.regions()
        return box + F.adaptive_avg_pool2d(mask.flatten(0, 1), 2).reshape(box.shape)

    def forward(self, selected: Tensor) -> Tensor:
        return self.layers(selected)[..., 0].float()
