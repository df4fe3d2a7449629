"""PDAM: Mask R-CNN with a semantic branch and domain discriminators (Liu et al., CVPR 2020)."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, GeneralizedRCNN, build_sem_seg_head
from torch import Tensor, nn

from uda.modeling.adaptation import Adaptation
from uda.modeling.detectron.deformable import make_deformable
from uda.modeling.discriminators import Features
from uda.modeling.semantic import cross_entropy, foreground_logit


def normalize(images: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return ((images - mean) / std).contiguous(memory_format=torch.channels_last)


@META_ARCH_REGISTRY.register()
class PDAM(GeneralizedRCNN):
    """With no semantic head and no discriminator it is Mask R-CNN, weight for weight.

    In evaluation mode it takes and gives what GeneralizedRCNN does; `uda.modeling.detectron.detection` is the fast way.
    """

    @configurable
    def __init__(
        self, *, sem_seg_head: nn.Module | None, adaptation: Adaptation, domain_regions: int, **mask_rcnn: Any
    ) -> None:
        super().__init__(**mask_rcnn)
        self.sem_seg_head, self.adaptation, self.domain_regions = sem_seg_head, adaptation, domain_regions

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict:
        parts = super().from_config(cfg)
        pyramid = parts["backbone"].output_shape()
        if cfg.MODEL.DEFORMABLE.MASK_HEAD:
            make_deformable(
                parts["roi_heads"].mask_head, cfg.MODEL.DEFORMABLE.MODULATED, cfg.MODEL.DEFORMABLE.OFFSET_GROUPS
            )
        return parts | {
            "sem_seg_head": build_sem_seg_head(cfg, pyramid) if cfg.MODEL.SEMANTIC_ON else None,
            "adaptation": Adaptation.from_config(cfg, pyramid),
            "domain_regions": cfg.MODEL.ADAPTATION.REGIONS,
        }

    def extract(self, images: Tensor) -> dict[str, Tensor]:
        """(B, 3, H, W) RGB from 0 to 255 → the feature pyramid."""
        return self.backbone(normalize(images, self.pixel_mean, self.pixel_std))

    def forward(self, batch: Any) -> Any:
        """In training, `batch` is a `uda.data.batches.Batch`, and the result holds losses and curves."""
        if not self.training:
            return self.inference(batch)
        images, labels, boxes = batch["images"], batch["labels"], batch["boxes"]
        labelled = len(labels)
        # One pass for both domains, so that batch-norm statistics are those of both.
        pyramid = self.extract(images)
        scores = self.proposal_generator.score_anchors(pyramid)
        proposals = self.proposal_generator.training_proposals(scores, images.shape[2:])
        table = self.roi_heads.table(pyramid)
        losses = self.proposal_generator.batch_losses(scores, boxes, labels)
        losses |= self.roi_heads.batch_losses(table, proposals[:labelled], boxes, labels)
        semantic = None
        if self.sem_seg_head is not None:
            semantic = foreground_logit(self.sem_seg_head, pyramid)
            losses["loss_semantic"] = cross_entropy(semantic[:labelled], labels)

        def regions() -> tuple[Tensor, Tensor]:
            # The best proposals of both domains: regions drawn with labels would give the source away.
            best = proposals[:, : self.domain_regions]
            box, mask = self.roi_heads.box_features(table, best), self.roi_heads.mask_features(table, best)
            return box.unflatten(0, best.shape[:2]), mask.unflatten(0, best.shape[:2])

        return self.adaptation(losses, Features(pyramid, semantic, regions), batch["source_count"], batch["progress"])
