"""Detectron2's box and mask heads, run on a whole batch at once and taught from label images."""

import torch
from detectron2.modeling import ROI_HEADS_REGISTRY, StandardROIHeads
from detectron2.modeling.poolers import ROIPooler, assign_boxes_to_levels
from detectron2.structures import Boxes
from torch import Tensor
from torch.nn import functional as F

from uda.layers.sampling import FeatureTable, bin_centres
from uda.modeling.detectron.boxes import batch_iou, centred_on_doubt, delta_error, has_area, subsample, take


def mask_targets(labels: Tensor, boxes: Tensor, ids: Tensor, size: int) -> Tensor:
    """Cut each box from its label image: (B, H, W), (B, K, 4) and (B, K) → (B, K, size, size) bool."""
    height, width = labels.shape[1:]
    left, top, right, bottom = boxes.flatten(0, 1).unbind(1)
    rows = bin_centres(top, bottom, size).long().clamp(0, height - 1)
    columns = bin_centres(left, right, size).long().clamp(0, width - 1)
    index = (rows[:, :, None] * width + columns[:, None, :]).view(len(labels), -1)
    return labels.flatten(1).gather(1, index).view(*ids.shape, size, size) == ids[..., None, None]


@ROI_HEADS_REGISTRY.register()
class BatchedROIHeads(StandardROIHeads):
    """It has StandardROIHeads' weights and keeps its `forward`, so either can check the other."""

    def table(self, features: dict[str, Tensor]) -> FeatureTable:
        strides = [round(1 / level.spatial_scale) for level in self.box_pooler.level_poolers]
        return FeatureTable([features[name] for name in self.box_in_features], strides)

    def _pool(self, table: FeatureTable, boxes: Tensor, pooler: ROIPooler) -> Tensor:
        image = torch.arange(len(boxes), device=boxes.device).repeat_interleave(boxes.shape[1])
        flat = boxes.flatten(0, 1)
        level = assign_boxes_to_levels(
            [Boxes(flat)], pooler.min_level, pooler.max_level, pooler.canonical_box_size, pooler.canonical_level
        )
        return table.roi_align(flat, image, level, pooler.output_size[0], pooler.level_poolers[0].sampling_ratio)

    def box_features(self, table: FeatureTable, boxes: Tensor) -> Tensor:
        """(B, K, 4) → (B·K, D)."""
        return self.box_head(self._pool(table, boxes, self.box_pooler))

    def mask_features(self, table: FeatureTable, boxes: Tensor) -> Tensor:
        """(B, K, 4) → (B·K, C, 14, 14), as they are before the mask head upsamples them."""
        features = self._pool(table, boxes, self.mask_pooler)
        for layer in list(self.mask_head)[:-3]:
            features = layer(features)
        return features

    def mask_logits(self, table: FeatureTable, boxes: Tensor) -> Tensor:
        """(B, K, 4) → (B·K, 28, 28)."""
        features = self.mask_features(table, boxes)
        # A 2×2 transposed convolution of stride 2 is a 1×1 one for each of the four pixels, and that is faster.
        deconv, predictor = self.mask_head.deconv, self.mask_head.predictor
        kernel = deconv.weight.permute(2, 3, 1, 0).flatten(0, 2)[..., None, None]
        hidden = F.conv2d(features, kernel, deconv.bias.repeat(4)).relu_()
        kernel = torch.block_diag(*[predictor.weight.flatten(1)] * 4)[..., None, None]
        return F.pixel_shuffle(F.conv2d(hidden, kernel, predictor.bias.repeat(4)).float(), 2)[:, 0]

    def classify(self, table: FeatureTable, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """(B, K, 4) → the logit of being an object, (B, K), and box deltas, (B, K, 4)."""
        classes, deltas = self.box_predictor(self.box_features(table, boxes))
        return (classes[:, 0].float() - classes[:, 1].float()).view(boxes.shape[:2]), deltas.float().view_as(boxes)

    def batch_losses(self, table: FeatureTable, proposals: Tensor, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Losses of each labelled image, (B,), whose mean is Detectron2's loss. Box g outlines label g + 1."""
        proposals = torch.cat([proposals, boxes], 1) if self.proposal_append_gt else proposals
        iou, nearest = batch_iou(proposals, boxes).max(2)
        low, high = self.proposal_matcher.thresholds[1], self.proposal_matcher.thresholds[-2]
        negative = (iou < low) & has_area(proposals) & ~centred_on_doubt(proposals, labels)
        most_positive = int(self.batch_size_per_image * self.positive_fraction)
        index, is_object, is_real = subsample(iou >= high, negative, self.batch_size_per_image, most_positive)
        regions, nearest = take(proposals, index), nearest.gather(1, index)

        logits, deltas = self.classify(table, regions)
        per_region = len(boxes) / is_real.sum().clamp(min=1)
        wrong_class = F.binary_cross_entropy_with_logits(logits, is_object.float(), is_real.float(), reduction="none")
        weights = self.box_predictor.box2box_transform.weights
        wrong_box = delta_error(deltas, regions, take(boxes, nearest), is_object, weights)

        regions, nearest, is_object = (part[:, :most_positive] for part in (regions, nearest, is_object))
        masks = self.mask_logits(table, regions).unflatten(0, nearest.shape)
        targets = mask_targets(labels, regions, nearest + 1, masks.shape[-1]).float()
        wrong_mask = F.binary_cross_entropy_with_logits(masks, targets, reduction="none").mean((2, 3))
        return {
            "loss_cls": wrong_class.sum(1) * per_region,
            "loss_box_reg": wrong_box.sum(1) * per_region * self.box_predictor.loss_weight["loss_box_reg"],
            "loss_mask": (wrong_mask * is_object).sum(1) * len(boxes) / is_object.sum().clamp(min=1),
        }
