"""Semantic segmentation as a task: a backbone, a semantic head, and PDAM's adaptation."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, Backbone, build_backbone, build_sem_seg_head
from torch import Tensor, nn

from uda.modeling.adaptation import Adaptation
from uda.modeling.detectron.pdam import normalize
from uda.modeling.discriminators import Features
from uda.modeling.semantic import foreground_logit, structure_loss


@META_ARCH_REGISTRY.register()
class SemanticSegmenter(nn.Module):
    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self, *, backbone: Backbone, sem_seg_head: nn.Module, adaptation: Adaptation, pixel_mean: list, pixel_std: list
    ) -> None:
        super().__init__()
        self.backbone, self.sem_seg_head, self.adaptation = backbone, sem_seg_head, adaptation
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(-1, 1, 1), persistent=False)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict:
        backbone = build_backbone(cfg)
        return {
            "backbone": backbone,
            "sem_seg_head": build_sem_seg_head(cfg, backbone.output_shape()),
            "adaptation": Adaptation.from_config(cfg, backbone.output_shape()),
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
        }

    def extract(self, images: Tensor) -> dict[str, Tensor]:
        return self.backbone(normalize(images, self.pixel_mean, self.pixel_std))

    def forward(self, batch: Any) -> Any:
        """In training, a `Batch` → losses and curves. Otherwise (B, 3, H, W) → the foreground logit at stride 4."""
        if not self.training:
            return foreground_logit(self.sem_seg_head, self.extract(batch))
        pyramid, labels = self.extract(batch["images"]), batch["labels"]
        logit = foreground_logit(self.sem_seg_head, pyramid)
        losses = {"loss_semantic": structure_loss(logit[: len(labels)], labels)}
        return self.adaptation(losses, Features(pyramid, logit), batch["source_count"], batch["progress"])
