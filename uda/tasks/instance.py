"""Nuclei, each with its own label."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from uda.appearance import Appearance, appearance_of
from uda.datasets.pairing import as_text, stem_of
from uda.errors import UserError
from uda.evaluation.health import overlap_counts
from uda.evaluation.instances import check_shapes, instance_scores, scores_of_runs
from uda.inference.backend import Backend
from uda.inference.card import ModelCard
from uda.inference.instances import InstancePredictor
from uda.io.images import LARGEST_UNSTREAMED_PIXELS
from uda.io.labels import read_labels
from uda.io.masks import DOUBTFUL, grow, object_runs
from uda.io.nuclei import Mosaic
from uda.io.plausibility import check_plausible
from uda.io.rasters import ArrayRaster, Raster, Slide, glance
from uda.io.reading import reading
from uda.results import texts
from uda.results.journal import Journal
from uda.results.pictures import write_label_tiff, write_overlay
from uda.tasks.base import PseudoLabels, Request, Task

HEALTH_SIDE = 384
LEAST_CONTRAST = 0.08  # optical density above the tile's median, for a blob to count as stained


def with_doubt(labels: np.ndarray, scores: np.ndarray, keep_score: float, suspect: np.ndarray) -> np.ndarray:
    """Keep the confident objects. Other detections, and `suspect` pixels away from objects, become doubtful."""
    kept = np.r_[False, scores >= keep_score][labels]
    doubtful = grow((labels > 0) & ~kept, 2) | (suspect & ~grow(kept, 2))
    return np.where(kept, labels, np.where(doubtful, np.int32(DOUBTFUL), np.int32(0)))


class InstanceTask(Task[InstancePredictor]):
    name = "instance"
    formats = ("labels", "geojson", "csv", "coco", "overlay")
    whole_images = False

    def predictor(self, card: ModelCard, backend: Backend) -> InstancePredictor:
        return InstancePredictor(card, backend)

    def read_labels(self, path: Path, size: tuple[int, int] | None = None, image: str = "") -> np.ndarray:
        labels = read_labels(path, size, image)
        with reading(path):
            check_plausible(labels)
        return labels

    def read_prediction(self, path: Path, size: tuple[int, int], image: str) -> np.ndarray:
        return read_labels(path, size, image).clip(0)

    def score(self, truth: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
        return instance_scores(truth, prediction)

    def score_masks(self, truth: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
        runs = object_runs(truth), object_runs(prediction)
        check_shapes(truth.shape[:2], prediction.shape[:2])
        return scores_of_runs(*runs)

    def predict(self, predictor: InstancePredictor, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
        labels = predictor.find_nuclei(raster).labels()
        return labels, labels

    def write(self, predictor: InstancePredictor, raster: Raster, request: Request) -> str:
        if request.regions and not request.regions.reach((0, 0, *raster.shape)):
            raise UserError("--region lies outside it. Export the region from this image.")
        scale, look = predictor.scale_of(raster, request.diameter), None
        if "csv" in request.paths:
            look = appearance_of(glance(raster), raster.fluorescent, request.stain)
        stains = look.measured if look else []
        streamed: dict[str, Callable[[], texts.TextFormat]] = {
            "geojson": texts.geojson,
            "csv": lambda: texts.csv(stem_of(request.file), raster.pixel_size, stains),
            "coco": lambda: texts.coco(as_text(request.file.name), raster.shape),
        }
        large = isinstance(raster, Slide) or raster.shape[0] * raster.shape[1] > LARGEST_UNSTREAMED_PIXELS
        with ExitStack() as stack:
            store = stack.enter_context(closing(Journal(request.journal, request.key, stains))) if large else None
            mosaic = Mosaic(raster.shape, store)
            texts.write_texts(
                {path: streamed[name]() for name, path in request.paths.items() if name in streamed},
                predictor.fill(mosaic, raster, request.regions, scale.zoom, look, request.name * large),
            )
            for name, write in (("labels", write_label_tiff), ("overlay", write_overlay)):
                if name in request.paths:
                    write(request.paths[name], mosaic, raster)
        return ", ".join(filter(None, (f"{mosaic.count:,} nuclei", scale.note)))

    def pseudo_labels(
        self, predictor: InstancePredictor, pixels: np.ndarray, appearance: Appearance, keep: float, doubt: float
    ) -> PseudoLabels:
        mosaic = predictor.find_nuclei(ArrayRaster(pixels), zoom=1.0)
        found, suspect = mosaic.labels(), np.logical_and(*appearance.blobs(pixels))
        return PseudoLabels(with_doubt(found, mosaic.scores(), keep, suspect), (found > 0) | suspect)

    def health(self, predictor: InstancePredictor, pixels: np.ndarray, appearance: Appearance) -> dict[str, float]:
        """Do mirrored views agree, and do the nuclei lie where the stain is?"""
        pixels = pixels[:HEALTH_SIDE, :HEALTH_SIDE]
        first, second = (
            predictor.find_nuclei(ArrayRaster(np.ascontiguousarray(view)), zoom=1.0).labels()
            for view in (pixels, pixels[::-1, ::-1].transpose(1, 0, 2))
        )
        dark, pale = appearance.blobs(pixels)
        dark &= np.any([stain > np.median(stain) + LEAST_CONTRAST for stain in appearance.evidence(pixels)], axis=0)
        if not first.any() and np.mean(dark & pale) < 0.003:
            return {}
        agreement = instance_scores(first, second.T[::-1, ::-1])["aji"] if first.any() else 0.0
        return {"agreement": agreement, **overlap_counts(first > 0, dark & pale, dark | pale)}
