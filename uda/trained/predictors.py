"""From a torch model, or its file, to the predictor for its task."""

from pathlib import Path
from typing import Any

import torch
from fvcore.common.config import CfgNode
from torch import nn

from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.imaging.stain_kind import USUALLY
from uda.imaging.stains import modality_for
from uda.io.atomic import write_bytes
from uda.io.reading import reading
from uda.modeling.precision import choose_device
from uda.results.models import Model
from uda.segment.card import ModelCard
from uda.trained.kinds import kind_of
from uda.trained.model_file import build_model, read_model


def card_of(cfg: CfgNode) -> ModelCard:
    data = cfg.DATA
    stain, sizes_itself = "auto" if data.STAIN == "any" else data.STAIN, cfg.TEST.DIAMETER and not data.TARGET_ZOOM
    return ModelCard(
        task=kind_of(cfg).task.name,
        outputs=kind_of(cfg).outputs,
        modality=USUALLY + data.TARGET_MODALITY if data.STAIN == "auto" else modality_for(stain),
        stain=stain,
        channel=data.CHANNEL,
        invert_fluorescence=cfg.INPUT.INVERT_FLUORESCENCE,
        is_balanced=not cfg.INPUT.UNBALANCED,
        pixel_size=PIXEL_SIZE_AT_40X if sizes_itself else data.TARGET_PIXEL_SIZE,
        diameter=cfg.TEST.DIAMETER if sizes_itself else 0,
        zoom=data.TARGET_ZOOM or 1.0,
        input_size=cfg.INPUT.SIZE,
        tile=cfg.TEST.TILE,
        tile_margin=cfg.TEST.TILE_MARGIN,
        views=cfg.TEST.VIEWS,
        score_threshold=kind_of(cfg).score_threshold(cfg),
        mask_threshold=cfg.TEST.MASK_THRESHOLD,
    )


def predictor_for(model: nn.Module, cfg: CfgNode, card: ModelCard, dtype: torch.dtype) -> Model:
    kind = kind_of(cfg)
    return kind.task.predictor(card, kind.backend(model, cfg, card, dtype))


def saved_predictor(model: nn.Module, cfg: CfgNode, card: ModelCard, device: torch.device) -> Model:
    """As it predicts once it is saved. Rounding to 8 bits can move a dense model's areas by over a percent."""
    kind = kind_of(cfg)
    return kind.task.predictor(card, kind.saved_backend(model, cfg, card, device))


def load_weights(
    path: Path, device: str, tile: int | None, views: int | None, stain: str | None, device_index: int = 0
) -> Model:
    model, cfg = _open(path)
    card = card_of(cfg).with_options(tile, views, stain)
    return saved_predictor(model, cfg, card, choose_device(device, device_index))


def export_onnx(weights_file: Path, onnx_file: Path) -> None:
    model, cfg = _open(weights_file)
    write_bytes(onnx_file, kind_of(cfg).export(model, card_of(cfg)))


def _open(path: Path) -> tuple[Any, CfgNode]:
    cfg, weights = read_model(path)
    cfg.MODEL.ADAPTATION.update(LEVELS=[], LOSSES=[])
    with reading(path):
        return build_model(cfg, torch.device("cpu"), weights), cfg
