"""Opening a model, whichever wing can run it. `model.onnx` on a CPU needs no torch."""

from pathlib import Path

from uda.errors import UserError, require_training
from uda.measure.classifier import CLASSES_FILE
from uda.results.models import Model
from uda.segment.card import ONNX_FILE, WEIGHTS_FILE, model_place
from uda.segment.dense import DenseBackend, Network
from uda.tasks import INSTANCE


def model_file(model: str | Path) -> Path:
    """A model file as it is, or that of a run folder which predicts fastest."""
    path = model_place(model)
    if not path.is_dir():
        return path
    for name in (ONNX_FILE, WEIGHTS_FILE):
        if (path / name).exists():
            return path / name
    if (path / CLASSES_FILE).exists():
        raise UserError(f"{path} gives classes, not outlines. Give it as --classes, with a model such as nuclei.")
    raise UserError(f"{path} holds no {ONNX_FILE} or {WEIGHTS_FILE}. Finish the run with `uda train --resume`.")


def load_predictor(
    model: str | Path,
    device: str = "auto",
    tile: int | None = None,
    views: int | None = None,
    stain: str | None = None,
    device_index: int = 0,
) -> Model:
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"device must be auto, cpu or cuda, not {device!r}.")
    path = model_file(model)
    predictor = _open(path, device, tile, views, stain, device_index)
    predictor.file = path.absolute()
    return predictor


def _open(path: Path, device: str, tile: int | None, views: int | None, stain: str | None, device_index: int) -> Model:
    if path.suffix.lower() != ".onnx":
        if not path.exists():
            raise UserError(f"{path}: no such file.")
        require_training(f"Opening {path.name}")
        from uda.trained.predictors import load_weights

        return load_weights(path, device, tile, views, stain, device_index)

    from uda.segment.onnx_file import OnnxModel

    stored = OnnxModel(path)
    network: Network = stored
    if device == "cuda":  # never by `auto`: waking a GPU takes seconds, and the network is not the slow part
        require_training("Predicting on a GPU", ["torch", "onnx"])
        from uda.modeling.precision import choose_device
        from uda.trained.onnx_graph import in_torch

        network = in_torch(stored.content, choose_device(device, device_index))
    card = stored.card.with_options(tile, views, stain)
    return INSTANCE.predictor(card, DenseBackend(network, card))
