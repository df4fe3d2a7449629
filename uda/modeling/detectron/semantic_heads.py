"""Registered semantic heads. Like Detectron2's, each has `layers`, which gives two logits at the finest stride."""

from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import SEM_SEG_HEADS_REGISTRY
from torch import Tensor, nn

from uda.layers.convs import upsample_like
from uda.layers.damformer import DAMFormerDecoder
from uda.layers.nested_decoder import NestedDecoder

COARSE_SHARE = 0.4


def _inputs(cfg: CfgNode, pyramid: dict[str, ShapeSpec]) -> dict:
    head = cfg.MODEL.SEM_SEG_HEAD
    return {"inputs": {name: pyramid[name].channels for name in head.IN_FEATURES or pyramid}, "width": head.CONVS_DIM}


@SEM_SEG_HEADS_REGISTRY.register()
class DAMFormerHead(nn.Module):
    @configurable
    def __init__(self, *, inputs: dict[str, int], width: int, edam: bool, cws: bool, eff: bool) -> None:
        super().__init__()
        self.in_features = list(inputs)
        self.decoder = DAMFormerDecoder(list(inputs.values()), width, 2, edam, cws, eff)

    @classmethod
    def from_config(cls, cfg: CfgNode, pyramid: dict[str, ShapeSpec]) -> dict:
        return _inputs(cfg, pyramid) | {name.lower(): on for name, on in cfg.MODEL.DAMFORMER.items()}

    def layers(self, features: dict[str, Tensor]) -> Tensor:
        return self.decoder([features[name] for name in self.in_features])


@SEM_SEG_HEADS_REGISTRY.register()
class UNetPlusPlusHead(nn.Module):
    @configurable
    def __init__(self, *, inputs: dict[str, int], width: int, separable: bool, fuse_predictions: bool) -> None:
        super().__init__()
        self.in_features, channels = list(inputs), list(inputs.values())
        self.decoder = NestedDecoder(channels, width, separable)
        self.fine = nn.Conv2d(width, 2, 1)
        self.coarse = nn.Conv2d(width if len(channels) > 2 else channels[1], 2, 1) if fuse_predictions else None

    @classmethod
    def from_config(cls, cfg: CfgNode, pyramid: dict[str, ShapeSpec]) -> dict:
        pcdf = cfg.MODEL.PCDF
        return _inputs(cfg, pyramid) | {"separable": pcdf.SEPARABLE, "fuse_predictions": pcdf.FUSE_PREDICTIONS}

    def layers(self, features: dict[str, Tensor]) -> Tensor:
        finest, second, *_ = self.decoder([features[name] for name in self.in_features])
        fine = self.fine(finest)
        if self.coarse is None:
            return fine
        return COARSE_SHARE * upsample_like(self.coarse(second), fine) + (1 - COARSE_SHARE) * fine
