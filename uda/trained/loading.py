"""From a torch model, or its file, to the predictor for its task."""

from pathlib import Path
from typing import Any

import torch
from fvcore.common.config import CfgNode
from torch import nn

from uda.appearance import modality_for
from uda.config.effects import is_dense, task_of
from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.inference.backend import Backend, SemanticBackend
from uda.inference.card import ModelCard
from uda.inference.dense import DenseBackend
from uda.inference.predictor import Predictor
from uda.io.atomic import write_bytes
from uda.io.intensity import USUALLY
from uda.io.reading import reading
from uda.modeling.precision import choose_device, choose_dtype
from uda.tasks import INSTANCE
from uda.trained.model_file import build_model, read_model
from uda.trained.networks import TorchNetwork, for_prediction
from uda.trained.onnx_graph import in_torch, to_onnx


def card_of(cfg: CfgNode) -> ModelCard:
    data = cfg.DATA
    stain, sizes_itself = "auto" if data.STAIN == "any" else data.STAIN, cfg.TEST.DIAMETER and not data.TARGET_ZOOM
    return ModelCard(
        task=task_of(cfg).name,
        modality=USUALLY + data.TARGET_MODALITY if data.STAIN == "auto" else modality_for(stain),
        stain=stain,
        channel=data.CHANNEL,
        invert_fluorescence=cfg.INPUT.INVERT_FLUORESCENCE,
        pixel_size=PIXEL_SIZE_AT_40X if sizes_itself else data.TARGET_PIXEL_SIZE,
        diameter=cfg.TEST.DIAMETER if sizes_itself else 0,
        zoom=data.TARGET_ZOOM or 1.0,
        input_size=cfg.INPUT.SIZE,
        tile=cfg.TEST.TILE,
        tile_margin=cfg.TEST.TILE_MARGIN,
        views=cfg.TEST.VIEWS,
        score_threshold=cfg.TEST.SCORE_THRESHOLD if is_dense(cfg) else cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST,
        mask_threshold=cfg.TEST.MASK_THRESHOLD,
    )


def predictor_for(model: nn.Module, cfg: CfgNode, card: ModelCard, dtype: torch.dtype) -> Predictor:
    """It works on a copy, so training may go on beside it."""
    device, model = next(model.parameters()).device, for_prediction(model)
    backend: Backend | SemanticBackend
    if is_dense(cfg):
        backend = DenseBackend(TorchNetwork(lambda pixels: model(pixels.permute(0, 3, 1, 2)), device, dtype), card)
    else:
        from uda.trained import detectron

        backend = detectron.backend_for(model, card, dtype, cfg.TEST.OBJECTNESS_FLOOR)
    return task_of(cfg).predictor(card, backend)


def load_weights(
    path: Path, device: str, tile: int | None, views: int | None, stain: str | None, device_index: int = 0
) -> Predictor:
    model, cfg = _open(path)
    chosen, card = choose_device(device, device_index), card_of(cfg).with_options(tile, views, stain)
    if is_dense(cfg):  # it runs as its model.onnx does, so that the two files find the same nuclei
        return INSTANCE.predictor(card, DenseBackend(in_torch(to_onnx(model.network, card), chosen), card))
    return predictor_for(model.to(chosen), cfg, card, choose_dtype(cfg.MODEL.PRECISION, chosen))


def export_onnx(weights_file: Path, onnx_file: Path) -> None:
    model, cfg = _open(weights_file)
    write_bytes(onnx_file, to_onnx(model.network, card_of(cfg)))


def _open(path: Path) -> tuple[Any, CfgNode]:
    cfg, weights = read_model(path)
    cfg.MODEL.ADAPTATION.update(LEVELS=[], LOSSES=[])
    with reading(path):
        return build_model(cfg, torch.device("cpu"), weights), cfg
