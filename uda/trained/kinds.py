"""The kinds of model. Each says how it is trained, predicts and is exported, so that nothing else asks which it is."""

from collections.abc import Callable
from typing import Any

import torch
from fvcore.common.config import CfgNode
from torch import Tensor

from uda.config.effects import DENSE
from uda.layers.unet import record_peaks
from uda.modeling.precision import choose_dtype
from uda.segment.backend import Backend, SemanticBackend
from uda.segment.card import ModelCard
from uda.segment.decoding import FOREGROUND, MAPS
from uda.segment.dense import DenseBackend
from uda.tasks import INSTANCE, SEMANTIC, Task
from uda.trained.networks import TorchNetwork, for_prediction
from uda.trained.onnx_graph import in_torch, to_onnx


class ModelKind:
    """Mask R-CNN, and any other architecture that is registered with Detectron2."""

    task: Task = INSTANCE
    outputs: tuple[str, ...] = ("boxes", "scores", "masks")
    on_detectron2 = True
    recipe = adapting_recipe = "stainteacher/cpu"
    adapting_share = 0.25  # of that recipe's steps and learning rate
    is_light = False  # whether a step costs no more than its batch
    replayed_inputs: tuple[str, ...] = ()  # all that a step reads, if a GPU can replay it
    exports = False  # whether it has a model.onnx

    def score_threshold(self, cfg: CfgNode) -> float:
        return cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST

    def backend(self, model: Any, cfg: CfgNode, card: ModelCard, dtype: torch.dtype) -> Backend | SemanticBackend:
        """It works on a copy, so training may go on beside it."""
        from uda.trained import detectron

        return detectron.backend_for(for_prediction(model), card, dtype, cfg.TEST.OBJECTNESS_FLOOR)

    def saved_backend(
        self, model: Any, cfg: CfgNode, card: ModelCard, device: torch.device
    ) -> Backend | SemanticBackend:
        """Of a model from its file."""
        return self.backend(model.to(device), cfg, card, choose_dtype(cfg.MODEL.PRECISION, device))

    def finish(self, model: Any, sample: Callable[[], Tensor]) -> None:
        """Before it is saved. `sample` draws a batch of images like those that it learnt from."""

    def widen(self, model: Any, logits: float) -> bool:
        """Add to its foreground's logit, if it can."""
        return False

    def export(self, model: Any, card: ModelCard) -> bytes:
        raise NotImplementedError


class SemanticKind(ModelKind):
    task, outputs = SEMANTIC, ("foreground",)


class DenseKind(ModelKind):
    outputs, on_detectron2, exports = MAPS, False, True
    recipe, adapting_recipe, adapting_share = "stainteacher/dense", "stainteacher/adapt", 1.0
    is_light, replayed_inputs = True, ("images", "labels")

    def score_threshold(self, cfg: CfgNode) -> float:
        return cfg.TEST.SCORE_THRESHOLD

    def backend(self, model: Any, cfg: CfgNode, card: ModelCard, dtype: torch.dtype) -> Backend:
        device, model = next(model.parameters()).device, for_prediction(model)
        return DenseBackend(TorchNetwork(lambda pixels: model(pixels.permute(0, 3, 1, 2)), device, dtype), card)

    def saved_backend(self, model: Any, cfg: CfgNode, card: ModelCard, device: torch.device) -> Backend:
        """It runs as its model.onnx does, so that the two files find the same nuclei."""
        return DenseBackend(in_torch(self.export(model, card), device), card)

    def finish(self, model: Any, sample: Callable[[], Tensor]) -> None:
        record_peaks(model, sample())

    def widen(self, model: Any, logits: float) -> bool:
        model.network.head[0].bias.data.view(len(MAPS), -1)[FOREGROUND] += logits
        return True

    def export(self, model: Any, card: ModelCard) -> bytes:
        return to_onnx(model.network, card.to_json())


MASK_RCNN, DENSE_KIND = ModelKind(), DenseKind()
KINDS = {DENSE: DENSE_KIND, "SemanticSegmenter": SemanticKind()}


def kind_of(cfg: CfgNode) -> ModelKind:
    return KINDS.get(cfg.MODEL.META_ARCHITECTURE, MASK_RCNN)
