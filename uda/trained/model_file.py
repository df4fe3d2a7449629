"""`model.safetensors`: weights, config and format version in one file."""

import hashlib
import json
from pathlib import Path

import safetensors.torch
import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn

from uda.config.effects import stored_settings
from uda.defaults import default_config
from uda.errors import UserError
from uda.io.atomic import write_bytes
from uda.io.reading import reading
from uda.modeling.registry import find_architecture
from uda.segment.card import CHECKSUM, FORMAT_VERSION, WEIGHTS_FILE, check_format, check_intact, model_place

TRAINING_ONLY = "adaptation."


def build_model(cfg: CfgNode, device: torch.device, weights: dict[str, Tensor] | None = None) -> nn.Module:
    """With `weights`, nothing is downloaded; only the discriminators start afresh."""
    if weights is not None:
        cfg = cfg.clone()
        cfg.MODEL.ENCODER.PRETRAINED = False
    model = find_architecture(cfg.MODEL.META_ARCHITECTURE)(cfg)
    if weights is not None:
        fresh = {name: value for name, value in model.state_dict().items() if name.startswith(TRAINING_ONLY)}
        model.load_state_dict(weights | fresh)
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def save_model(path: Path, model: nn.Module, cfg: CfgNode) -> None:
    cfg = cfg.clone()
    # Models get passed around, and folders are often named after patients.
    cfg.DATA.update(ROOT="", SOURCE="", TARGET="", LABELLED="", DOTTED="", TEST="")
    cfg.MODEL.INIT = cfg.MODEL.ENCODER.WEIGHTS = ""
    weights = {name: value for name, value in model.state_dict().items() if not name.startswith(TRAINING_ONLY)}
    header = {"format_version": str(FORMAT_VERSION), "config": json.dumps(stored_settings(cfg))}
    save_weights(path, weights, header | {CHECKSUM: _checksum(weights)})


def _checksum(weights: dict[str, Tensor]) -> str:
    """Of the weights alone, since a damaged header does not parse."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].cpu().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def save_weights(path: Path, weights: dict[str, Tensor], header: dict[str, str] | None = None) -> None:
    write_bytes(
        path, safetensors.torch.save({name: value.cpu().contiguous() for name, value in weights.items()}, header)
    )


def weights_path(model: str | Path) -> Path:
    """A model file as it is, or that of a run folder."""
    path = model_place(model)
    if path.suffix.lower() == ".onnx":
        raise UserError(f"{path} can only predict. Give the {WEIGHTS_FILE} of its run.")
    if path.is_dir() and not (path / WEIGHTS_FILE).exists():
        raise UserError(f"{path} holds no {WEIGHTS_FILE}. Finish the run with `uda train --resume`.")
    return path / WEIGHTS_FILE if path.is_dir() else path


def read_model(model: str | Path) -> tuple[CfgNode, dict[str, Tensor]]:
    path = weights_path(model)
    with reading(path):
        header, weights = _header(path), safetensors.torch.load_file(path)
        if CHECKSUM in header:
            check_intact(header[CHECKSUM], _checksum(weights))
    return read_model_config(path), weights


def read_model_config(model: str | Path) -> CfgNode:
    path = weights_path(model)
    with reading(path):
        header, cfg = _header(path), default_config()
        _update(cfg, json.loads(header["config"]))
        cfg.MODEL.ENCODER.BARE_NORM |= header["format_version"] == "1" and cfg.MODEL.ENCODER.FREEZE_NORM
        cfg.INPUT.UNBALANCED = int(header["format_version"]) < 3
        return cfg


def _header(path: Path) -> dict[str, str]:
    with safetensors.safe_open(path, "pt") as file:
        header = file.metadata() or {}
    check_format(header)
    return header


def _update(node: CfgNode, stored: dict) -> None:
    for key, value in stored.items():
        if isinstance(node.get(key), CfgNode):
            _update(node[key], value)
        else:
            node[key] = value
