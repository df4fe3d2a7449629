"""Nuclei, each with its own label."""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from uda.appearance import Appearance
from uda.evaluation.health import overlap_counts
from uda.evaluation.instances import check_shapes, instance_scores, scores_of_runs
from uda.evaluation.mistakes import aji_gains
from uda.inference.backend import Backend
from uda.inference.card import ModelCard
from uda.inference.instances import InstancePredictor
from uda.io.images import LARGEST_UNSTREAMED_PIXELS
from uda.io.labels import read_labels
from uda.io.masks import DOUBTFUL, grow, object_runs
from uda.io.plausibility import check_plausible
from uda.io.rasters import ArrayRaster, Raster, Slide
from uda.io.reading import reading
from uda.results.journal import Journal
from uda.results.segmentation import FORMATS, WITH_STAINS, Segmentation, Segmenter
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
    formats = FORMATS
    whole_images = False

    def predictor(self, card: ModelCard, backend: Backend) -> InstancePredictor:
        return Segmenter(card, backend)

    def read_labels(self, path: Path, size: tuple[int, int] | None = None, image: str = "") -> np.ndarray:
        labels = read_labels(path, size, image)
        with reading(path):
            check_plausible(labels)
        return labels

    def read_prediction(self, path: Path, size: tuple[int, int], image: str) -> np.ndarray:
        return read_labels(path, size, image).clip(0)

    def score(self, truth: np.ndarray, prediction: np.ndarray, threshold: float = 0.5) -> dict[str, float]:
        return instance_scores(truth, prediction)

    def gains(self, truth: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
        return aji_gains(truth, prediction)

    def score_masks(self, truth: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
        runs = object_runs(truth), object_runs(prediction)
        check_shapes(truth.shape[:2], prediction.shape[:2])
        return scores_of_runs(*runs)

    def predict(self, predictor: InstancePredictor, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
        labels = predictor.find_nuclei(raster).labels()
        return labels, labels

    def write(self, predictor: InstancePredictor, raster: Raster, request: Request) -> str:
        large = isinstance(raster, Slide) or raster.shape[0] * raster.shape[1] > LARGEST_UNSTREAMED_PIXELS
        with_stains, title = not WITH_STAINS.isdisjoint(request.paths), request.name * large
        result = Segmentation(predictor, raster, request.options, request.name, request.file, with_stains, title)
        with ExitStack() as stack:
            if large:
                journal = Journal(request.journal, request.key, result.wanted.columns(raster))
                result.mosaic.store = stack.enter_context(closing(journal))
            result.write(request.paths)
        return ", ".join(filter(None, (f"{len(result):,} nuclei", result.scale.note)))

    def pseudo_labels(
        self, predictor: InstancePredictor, pixels: np.ndarray, appearance: Appearance, keep: float, doubt: float
    ) -> PseudoLabels:
        mosaic = predictor.find_nuclei(ArrayRaster(pixels), zoom=1.0)
        found, suspect = mosaic.labels(), appearance.likely_nuclei(pixels)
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
