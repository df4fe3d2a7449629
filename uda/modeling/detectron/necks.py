"""Necks: backbones that wrap the configured encoder and give levels p2, p3, …"""

from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, Backbone
from torch import Tensor

from uda.layers.pcdf import PCDF


@BACKBONE_REGISTRY.register()
def build_encoder(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    """No neck: the encoder's own levels res2, res3, …"""
    return BACKBONE_REGISTRY.get(cfg.MODEL.ENCODER.TYPE)(cfg, input_shape)


@BACKBONE_REGISTRY.register()
def build_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    encoder = build_encoder(cfg, input_shape)
    return FPN(encoder, list(encoder.output_shape()), cfg.MODEL.FPN.OUT_CHANNELS, cfg.MODEL.FPN.NORM)


@BACKBONE_REGISTRY.register()
class PCDFBackbone(Backbone):
    @configurable
    def __init__(self, *, encoder: Backbone, channels: int, separable: bool, kept: list[int]) -> None:
        super().__init__()
        shapes = list(encoder.output_shape().values())
        self.bottom_up = encoder
        self.pcdf = PCDF([shape.channels for shape in shapes], [channels] * len(shapes), separable, kept)
        self._out_features = [f"p{level + 2}" for level in range(len(shapes))]
        self._out_feature_channels = dict.fromkeys(self._out_features, channels)
        self._out_feature_strides = {name: shape.stride for name, shape in zip(self._out_features, shapes, strict=True)}

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict:
        return {
            "encoder": build_encoder(cfg, input_shape),
            "channels": cfg.MODEL.FPN.OUT_CHANNELS,
            "separable": cfg.MODEL.PCDF.SEPARABLE,
            "kept": cfg.MODEL.PCDF.KEPT_CHANNELS,
        }

    @property
    def size_divisibility(self) -> int:
        return max(self._out_feature_strides.values())

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._out_features, self.pcdf(list(self.bottom_up(images).values())), strict=True))
