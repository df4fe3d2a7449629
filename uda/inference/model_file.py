"""The model file: weights, config and format version in one safetensors file."""

import json
from pathlib import Path

import safetensors.torch
import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY
from torch import Tensor, nn

import uda.modeling  # noqa: F401  (registers the architectures)
from uda.defaults import default_config
from uda.errors import UserError
from uda.io.atomic import write_bytes
from uda.io.reading import reading

MODEL_FILE = "model.safetensors"
FORMAT_VERSION = 1
TRAINING_ONLY = "adaptation."


def build_model(cfg: CfgNode, device: torch.device, weights: dict[str, Tensor] | None = None) -> nn.Module:
    """With `weights`, nothing is downloaded; only the discriminators start afresh."""
    if weights is not None:
        cfg = cfg.clone()
        cfg.MODEL.ENCODER.PRETRAINED = False
    model = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)(cfg)
    if weights is not None:
        fresh = {name: value for name, value in model.state_dict().items() if name.startswith(TRAINING_ONLY)}
        model.load_state_dict(weights | fresh)
    return model.to(device, memory_format=torch.channels_last)


def save_model(path: Path, model: nn.Module, cfg: CfgNode) -> None:
    cfg = cfg.clone()
    # Models get passed around; the folders of whoever trained one stay behind.
    cfg.DATA.ROOT = ""
    for node, key in (
        (cfg.DATA, "SOURCE"),
        (cfg.DATA, "TARGET"),
        (cfg.DATA, "TEST"),
        (cfg.MODEL, "INIT"),
        (cfg.MODEL.ENCODER, "WEIGHTS"),
    ):
        node[key] = Path(node[key]).name
    weights = {name: value for name, value in model.state_dict().items() if not name.startswith(TRAINING_ONLY)}
    header = {"format_version": str(FORMAT_VERSION), "config": json.dumps(cfg)}
    save_weights(path, weights, header)


def save_weights(path: Path, weights: dict[str, Tensor], header: dict[str, str] | None = None) -> None:
    write_bytes(
        path, safetensors.torch.save({name: value.cpu().contiguous() for name, value in weights.items()}, header)
    )


def model_path(path: Path) -> Path:
    """A model file as it is, or that of a run folder."""
    if path.is_dir() and not (path / MODEL_FILE).exists():
        raise UserError(f"{path} holds no {MODEL_FILE}. Finish the run with `uda train --resume`.")
    return path / MODEL_FILE if path.is_dir() else path


def read_model(path: Path) -> tuple[CfgNode, dict[str, Tensor]]:
    path = model_path(path)
    with reading(path):
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
        if "format_version" not in header:
            raise UserError(f"it is not a uda model. Give a run folder or its {MODEL_FILE}.")
        if int(header["format_version"]) > FORMAT_VERSION:
            raise UserError(f"it has format {header['format_version']}, which needs a newer uda.")
        cfg = default_config()
        _update(cfg, json.loads(header["config"]))
        return cfg, safetensors.torch.load_file(path)


def _update(node: CfgNode, stored: dict) -> None:
    for key, value in stored.items():
        if isinstance(node.get(key), CfgNode):
            _update(node[key], value)
        else:
            node[key] = value
