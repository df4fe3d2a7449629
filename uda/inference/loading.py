"""From a model or its file to the predictor for its task."""

from pathlib import Path

from detectron2.config import CfgNode
from torch import nn

from uda.inference.instances import InstancePredictor
from uda.inference.model_file import build_model, read_model
from uda.inference.predictor import Predictor
from uda.inference.semantic import SemanticPredictor
from uda.io.reading import reading
from uda.modeling.precision import choose_device


def is_semantic(cfg: CfgNode) -> bool:
    return not cfg.MODEL.MASK_ON


def predictor_for(model: nn.Module, cfg: CfgNode) -> Predictor:
    return (SemanticPredictor if is_semantic(cfg) else InstancePredictor)(model, cfg)


def load_predictor(
    path: Path, device: str = "auto", tile: int | None = None, views: int | None = None, device_index: int = 0
) -> Predictor:
    cfg, weights = read_model(path)
    cfg.MODEL.ADAPTATION.LEVELS = []
    cfg.TEST.TILE, cfg.TEST.VIEWS = tile or cfg.TEST.TILE, views or cfg.TEST.VIEWS
    chosen = choose_device(device, device_index)
    with reading(path):
        return predictor_for(build_model(cfg, chosen, weights), cfg)
