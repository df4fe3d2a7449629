"""Prediction and scoring, on a Kumar image and on mosaics of it."""

import resource
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
import torch
from detectron2.modeling import detector_postprocess

from benchmarks.harness import Work
from benchmarks.training import stock_model
from uda.datasets.named import find_dataset, root_folder
from uda.evaluation.instances import instance_scores
from uda.trained.loading import load_predictor
from uda.trained.model_file import read_model
from uda.io.labels import read_labels
from uda.io.rasters import open_raster, read_whole
from uda.batch.prediction import PredictOptions, predict_files


def kumar_image(index: int = 1) -> tuple[np.ndarray, np.ndarray]:
    sample = find_dataset("kumar:train").samples[index]
    assert sample.image and sample.mask
    return read_whole(open_raster(sample.image)), read_labels(sample.mask)


def _mosaic(labels: np.ndarray, across: int, down: int) -> np.ndarray:
    copies = [np.where(labels, labels + index * labels.max(), 0) for index in range(across * down)]
    return np.block([copies[row * across : (row + 1) * across] for row in range(down)])


def _with_aji(predict: Callable[[np.ndarray], np.ndarray]) -> Work:
    """After the timing, both sides also report their mean AJI over Kumar's training images."""

    def mean_aji() -> str:
        pairs = map(kumar_image, range(16))
        return f"AJI {np.mean([instance_scores(truth, predict(pixels))['aji'] for pixels, truth in pairs]):.4f}"

    pixels = kumar_image()[0]
    return lambda: (predict(pixels), mean_aji)[1]


def stock_prediction(model_file: Path) -> Work:
    cfg, weights = read_model(model_file)
    model = stock_model(cfg).eval()
    model.load_state_dict({name: weights[name] for name in model.state_dict()})

    @torch.no_grad()
    def predict(pixels: np.ndarray) -> np.ndarray:
        inputs = [{"image": torch.tensor(pixels).permute(2, 0, 1)}]
        found = detector_postprocess(
            model.inference(inputs, do_postprocess=False)[0], *pixels.shape[:2], cfg.TEST.MASK_THRESHOLD
        )
        labels = np.zeros(pixels.shape[:2], np.int32)
        for value, mask in reversed(list(enumerate(found.pred_masks.cpu().numpy(), 1))):
            labels[mask] = value
        return labels

    return _with_aji(predict)


def our_prediction(model_file: Path) -> Work:
    return _with_aji(load_predictor(model_file, views=1).predict)


def mosaic_prediction(model_file: Path, across: int, down: int) -> Work:
    predictor, pixels = load_predictor(model_file, views=1), np.tile(kumar_image()[0], (down, across, 1))
    return lambda: predictor.predict(pixels)


def _pair(across: int, down: int) -> tuple[np.ndarray, np.ndarray]:
    """A real truth and a real, imperfect prediction."""
    folder = root_folder("metrics", None)
    truth, pred = (_mosaic(read_labels(folder / side / "kumar_0.png"), across, down) for side in ("truth", "pred"))
    return truth, pred


def bincount_pass() -> Work:
    truth, pred = _pair(1, 1)
    return lambda: (np.bincount(truth.ravel()), np.bincount(pred.ravel()))


def scoring(across: int, down: int) -> Work:
    truth, pred = _pair(across, down)

    def note() -> str:
        return f"{truth.shape[1]}×{truth.shape[0]}, {truth.max()} objects"

    return lambda: (instance_scores(truth, pred), note)[1]


def _write_slide(path: Path, side: int, tissue: int, pixels: np.ndarray) -> None:
    """A JPEG pyramid of glass whose top left corner holds tissue."""
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 4):
            stained, corners = np.tile(pixels[::step, ::step], (step, step, 1)), range(0, side, 512 * step)
            tiles = (stained if max(y, x) < tissue else np.full_like(pixels, 243) for y in corners for x in corners)
            layout = {"shape": (side // step, side // step, 3), "dtype": np.uint8, "tile": (512, 512)}
            tiff.write(
                tiles, compression="jpeg", subfiletype=int(step > 1), description="Aperio", metadata=None, **layout
            )


def slide_prediction(model_file: Path, side: int, tissue: int) -> Work:
    """From a file to labels, GeoJSON and CSV. With a `side` of 0 the tissue is a plain image."""
    scratch, pixels = tempfile.TemporaryDirectory(), kumar_image()[0][:512, :512]
    path = Path(scratch.name) / ("slide.svs" if side else "image.tif")
    if side:
        _write_slide(path, side, tissue, pixels)
    else:
        tifffile.imwrite(path, np.tile(pixels, (tissue // 512, tissue // 512, 1)))

    def work() -> object:
        output = Path(tempfile.mkdtemp(dir=scratch.name))
        predict_files(model_file, [str(path)], output, PredictOptions(("labels", "geojson", "csv"), views=1))
        count = next(output.glob("*.csv")).read_bytes().count(b"\n") - 1
        return lambda: (
            f"{count} nuclei, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB in all"
        )

    return work
