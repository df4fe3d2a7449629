"""Opening a model, whichever wing can run it. `model.onnx` on a CPU needs no torch."""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path

from uda.errors import UserError, require_training
from uda.inference.card import ONNX_FILE, WEIGHTS_FILE, model_place
from uda.inference.dense import DenseBackend, Network
from uda.inference.predictor import Predictor
from uda.tasks import INSTANCE


def model_file(model: str | Path) -> Path:
    """A model file as it is, or that of a run folder which predicts fastest."""
    path = model_place(model)
    if not path.is_dir():
        return path
    for name in (ONNX_FILE, WEIGHTS_FILE):
        if (path / name).exists():
            return path / name
    raise UserError(f"{path} holds no {ONNX_FILE} or {WEIGHTS_FILE}. Finish the run with `uda train --resume`.")


def load_predictor(
    model: str | Path,
    device: str = "auto",
    tile: int | None = None,
    views: int | None = None,
    stain: str | None = None,
    device_index: int = 0,
) -> Predictor:
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"device must be auto, cpu or cuda, not {device!r}.")
    path = model_file(model)
    predictor = _open(path, device, tile, views, stain, device_index)
    predictor.file = path.absolute()
    return predictor


def _open(
    path: Path, device: str, tile: int | None, views: int | None, stain: str | None, device_index: int
) -> Predictor:
    if path.suffix.lower() != ".onnx":
        if not path.exists():
            raise UserError(f"{path}: no such file.")
        require_training(f"Opening {path.name}")
        from uda.trained.loading import load_weights

        return load_weights(path, device, tile, views, stain, device_index)

    from uda.inference.onnx_file import OnnxNetwork

    stored = OnnxNetwork(path)
    network: Network = stored
    if device == "cuda" or (device == "auto" and find_spec("torch") and _has_cuda_driver()):
        require_training("Predicting on a GPU", ["torch"])
        from uda.trained.onnx_graph import on_gpu

        network = on_gpu(stored, device, device_index)
    card = stored.card.with_options(tile, views, stain)
    return INSTANCE.predictor(card, DenseBackend(network, card))


def _has_cuda_driver() -> bool:
    """Asking torch would cost more time than predicting an image."""
    try:
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    except OSError:
        return False
