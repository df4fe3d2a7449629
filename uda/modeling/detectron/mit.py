"""SegFormer's Mix Transformer (Xie et al., NeurIPS 2021) as a registered encoder."""

import re
from typing import Any

from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor

from uda.errors import UserError, unknown_name

DEPTHS = {"mit-b1": [2, 2, 2, 2], "mit-b2": [3, 4, 6, 3]}
WIDTHS = [64, 128, 320, 512]
# From the names of later versions of transformers to the published ones, which every version reads.
PUBLISHED_NAMES = {
    r"^stages\.(\d+)\.(patch_embeddings|layer_norm)": r"encoder.\2.\1",
    r"^stages\.(\d+)\.blocks": r"encoder.block.\1",
    "q_proj": "self.query",
    "k_proj": "self.key",
    "v_proj": "self.value",
    "o_proj": "output.dense",
    r"sequence_reduction\.sequence_reduction": "self.sr",
    r"sequence_reduction\.layer_norm": "self.layer_norm",
    r"mlp\.fc": "mlp.dense",
    "layernorm_before": "layer_norm_1",
    "layernorm_after": "layer_norm_2",
}


def published_name(name: str) -> str:
    for pattern, replacement in PUBLISHED_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _rename_for_this_version(body: Any, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    stored = {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(prefix)}
    if stored.keys() != body.state_dict().keys():
        published = {published_name(name): value for name, value in stored.items()}
        converted, found = body.from_pretrained(
            None, config=body.config, state_dict=published, output_loading_info=True
        )
        stored = stored if found["missing_keys"] else converted.state_dict()
    weights.update({prefix + name: value for name, value in stored.items()})


@BACKBONE_REGISTRY.register()
class MiTBackbone(Backbone):
    @configurable
    def __init__(self, *, name: str, weights: str | None) -> None:
        """`weights` is a hub name or a folder; with None they are random."""
        from transformers import SegformerConfig, SegformerModel  # takes seconds, and few runs need it

        super().__init__()
        if name not in DEPTHS:
            raise unknown_name("MODEL.ENCODER.NAME", name, DEPTHS)
        config = SegformerConfig(depths=DEPTHS[name], hidden_sizes=WIDTHS)
        if weights is None:
            self.body = SegformerModel(config)
        else:
            try:
                self.body, found = SegformerModel.from_pretrained(weights, config=config, output_loading_info=True)
            except (OSError, RuntimeError, ValueError) as error:
                raise UserError(
                    f"The {name} weights at {weights} could not be had. Check the connection to huggingface.co, "
                    "or give a folder that holds them as MODEL.ENCODER.WEIGHTS."
                ) from error
            if found["missing_keys"]:
                raise UserError(f"{weights} lacks {len(found['missing_keys'])} of the weights of {name}.")
        self.body.register_load_state_dict_pre_hook(_rename_for_this_version)
        self._out_features = ["res2", "res3", "res4", "res5"]
        self._out_feature_channels = dict(zip(self._out_features, WIDTHS, strict=True))
        self._out_feature_strides = dict(zip(self._out_features, (4, 8, 16, 32), strict=True))

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict:
        encoder = cfg.MODEL.ENCODER
        return {
            "name": encoder.NAME,
            "weights": (encoder.WEIGHTS or f"nvidia/{encoder.NAME}") if encoder.PRETRAINED else None,
        }

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._out_features, self.body(images, output_hidden_states=True).hidden_states, strict=True))
