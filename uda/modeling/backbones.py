"""ImageNet backbones from timm, and the necks that go on them."""

import timm
from detectron2.config import CfgNode, configurable
from detectron2.layers import FrozenBatchNorm2d, ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, Backbone
from torch import Tensor

from uda.errors import UserError, unknown_name


@BACKBONE_REGISTRY.register()
class TimmBackbone(Backbone):
    """The stages of a timm model from stride 4 on, named res2, res3, …"""

    @configurable
    def __init__(self, *, name: str, stages: int, pretrained: bool, freeze_norm: bool) -> None:
        super().__init__()
        # Only names in timm's own registry pass, so a model file cannot point at a hub or a folder.
        if ":" in name or not timm.is_model(name):
            raise unknown_name("MODEL.ENCODER.NAME", name, timm.list_models())
        strides = timm.create_model(name, features_only=True).feature_info.reduction()
        chosen = [index for index, stride in enumerate(strides) if stride >= 4][:stages]
        try:
            self.body = timm.create_model(name, features_only=True, out_indices=chosen, pretrained=pretrained)
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"The ImageNet weights of {name} could not be had ({error}). Check the connection to "
                "huggingface.co, or start from random weights with `MODEL.ENCODER.PRETRAINED False`."
            ) from error
        if freeze_norm:
            self.body = FrozenBatchNorm2d.convert_frozen_batchnorm(self.body)
        self._out_features = [f"res{stage + 2}" for stage in range(len(chosen))]
        self._out_feature_channels = dict(zip(self._out_features, self.body.feature_info.channels(), strict=True))
        self._out_feature_strides = dict(zip(self._out_features, self.body.feature_info.reduction(), strict=True))

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict:
        encoder = cfg.MODEL.ENCODER
        return {
            "name": encoder.NAME,
            "stages": encoder.STAGES,
            "pretrained": encoder.PRETRAINED,
            "freeze_norm": encoder.FREEZE_NORM,
        }

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._out_features, self.body(images), strict=True))


def build_encoder(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    return BACKBONE_REGISTRY.get(cfg.MODEL.ENCODER.TYPE)(cfg, input_shape)


@BACKBONE_REGISTRY.register()
def build_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    encoder = build_encoder(cfg, input_shape)
    return FPN(encoder, list(encoder.output_shape()), cfg.MODEL.FPN.OUT_CHANNELS, cfg.MODEL.FPN.NORM)
