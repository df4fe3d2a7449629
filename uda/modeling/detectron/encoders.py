"""ImageNet encoders from timm."""

import timm
from detectron2.config import CfgNode, configurable
from detectron2.layers import FrozenBatchNorm2d, ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from safetensors import SafetensorError
from timm.layers.norm_act import freeze_batch_norm_2d
from torch import Tensor

from uda.errors import UserError, unknown_name
from uda.layers.depthwise import quicken_depthwise
from uda.modeling.detectron.deformable import make_deformable


def pretraining_of(name: str) -> timm.models.PretrainedCfg:
    # Only names in timm's own registry pass, so a model file cannot point at a hub or a folder.
    if ":" in name or not timm.is_model(name):
        raise unknown_name("MODEL.ENCODER.NAME", name, timm.list_models())
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        tagged = timm.list_models(f"{name.partition('.')[0]}.*", pretrained=True)
        raise unknown_name("MODEL.ENCODER.NAME", name, tagged) from error


@BACKBONE_REGISTRY.register()
class TimmBackbone(Backbone):
    """The stages of a timm model from stride 4 on, named res2, res3, …"""

    @configurable
    def __init__(
        self,
        *,
        name: str,
        stages: int,
        pretrained: bool,
        weights: str,
        freeze_norm: bool,
        deformable: CfgNode,
        frozen_stages: int = 0,
        bare_norm: bool = False,
    ) -> None:
        super().__init__()
        if pretraining_of(name).fixed_input_size:
            raise UserError(f"{name} takes images of one size only, so it cannot be the encoder. Choose a ConvNet.")
        if weights and not weights.endswith(".safetensors"):
            raise UserError(f"{weights} must be a .safetensors file: other formats can run code when opened.")
        try:
            trial = timm.create_model(name, features_only=True)
        except RuntimeError as error:
            raise UserError(f"{name} gives no feature pyramid, so it cannot be the encoder: {error}") from error
        if getattr(trial, "output_fmt", "NCHW") != "NCHW":
            raise UserError(f"{name} gives its features channels last, so it cannot be the encoder. Choose a ConvNet.")
        strides = trial.feature_info.reduction()
        chosen = [index for index, stride in enumerate(strides) if stride >= 4][:stages]
        try:
            self.body = timm.create_model(
                name,
                features_only=True,
                out_indices=chosen,
                pretrained=pretrained,
                pretrained_cfg_overlay={"file": weights} if weights and pretrained else None,
            )
        except (OSError, RuntimeError, SafetensorError) as error:
            raise UserError(
                f"The ImageNet weights of {name} could not be had ({error}). Check the connection to "
                "huggingface.co, give their file as MODEL.ENCODER.WEIGHTS, or start from random weights with "
                "`MODEL.ENCODER.PRETRAINED False`."
            ) from error
        if freeze_norm:
            self.body = (FrozenBatchNorm2d.convert_frozen_batchnorm if bare_norm else freeze_batch_norm_2d)(self.body)
        if frozen_stages:
            last = self.body.feature_info.module_name()[:frozen_stages][-1].replace(".", "_")
            for child_name, child in self.body.named_children():
                child.requires_grad_(False)
                if child_name == last:
                    break
        for stage in deformable.STAGES:
            if not 2 <= stage < len(chosen) + 2:
                raise UserError(f"MODEL.DEFORMABLE.STAGES has {stage}, but the stages are 2 to {len(chosen) + 1}.")
            layers = self.body.get_submodule(self.body.feature_info.module_name()[stage - 2].replace(".", "_"))
            make_deformable(layers, deformable.MODULATED, deformable.OFFSET_GROUPS)
        quicken_depthwise(self.body)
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
            "weights": encoder.WEIGHTS,
            "freeze_norm": encoder.FREEZE_NORM,
            "frozen_stages": encoder.FROZEN_STAGES,
            "bare_norm": encoder.BARE_NORM,
            "deformable": cfg.MODEL.DEFORMABLE,
        }

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._out_features, self.body(images), strict=True))
