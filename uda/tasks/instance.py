"""Nuclei, each with its own label."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from uda.evaluation.health import overlap_counts
from uda.evaluation.instances import check_shapes, instance_scores, scores_of_runs
from uda.evaluation.mistakes import aji_gains
from uda.export.writers import FORMATS, WRITERS
from uda.imaging.evidence import blobs, likely_nuclei, nuclear_stains
from uda.imaging.images import LARGEST_UNSTREAMED_PIXELS
from uda.imaging.rasters import Raster, prepared
from uda.imaging.stacks import Stack
from uda.imaging.stains import Stains
from uda.io.reading import reading
from uda.measure.signals import mean_signals
from uda.measure.surroundings import brown_counts
from uda.objects.journal import Journal
from uda.objects.label_stacks import volume_runs
from uda.objects.labels import read_labels
from uda.objects.masks import IGNORE, grow, object_runs
from uda.objects.plausibility import check_plausible
from uda.results.image import ImageSegmentation
from uda.results.models import InstanceModel
from uda.results.stack import StackSegmentation
from uda.segment.backend import Backend
from uda.segment.card import ModelCard
from uda.segment.instances import InstancePredictor
from uda.tasks.base import Found, PseudoLabels, Request, Task

HEALTH_SIDE = 384
LEAST_CONTRAST = 0.08  # optical density above the tile's median, for a blob to count as stained


def with_doubt(labels: np.ndarray, scores: np.ndarray, keep_score: float, suspect: np.ndarray) -> np.ndarray:
    """Keep the confident objects. Other detections, and `suspect` pixels away from objects, become doubtful."""
    kept = np.r_[False, scores >= keep_score][labels]
    doubtful = grow((labels > 0) & ~kept, 2) | (suspect & ~grow(kept, 2))
    return np.where(kept, labels, np.where(doubtful, np.int32(IGNORE), np.int32(0)))


class InstanceTask(Task[InstancePredictor]):
    name = "instance"
    formats = FORMATS
    whole_images = False

    def predictor(self, card: ModelCard, backend: Backend) -> InstanceModel:
        return InstanceModel(card, backend)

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
        if truth.ndim == 3 and truth.shape[2] > 4:  # no colours, so a volume
            check_shapes(truth.shape, prediction.shape)
            return scores_of_runs(volume_runs(truth), volume_runs(prediction))
        runs = object_runs(truth), object_runs(prediction)
        check_shapes(truth.shape[:2], prediction.shape[:2])
        return scores_of_runs(*runs)

    def predict(self, predictor: InstancePredictor, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
        labels = predictor.find_nuclei(raster).labels()
        return labels, labels

    def write(self, predictor: InstancePredictor, raster: Raster | Stack, request: Request) -> Found:
        if isinstance(raster, Stack):
            planes = StackSegmentation(predictor, raster, request.options, request.name, request.file, keeps=False)
            planes.write(request.paths)
            return Found(planes.describe(), planes.warnings)
        large = raster.streams or raster.shape[0] * raster.shape[1] > LARGEST_UNSTREAMED_PIXELS
        with_signals, title = any(WRITERS[kind].needs_signals for kind in request.paths), request.name * large
        result = ImageSegmentation(predictor, raster, request.options, request.name, request.file, with_signals, title)
        with ExitStack() as stack:
            for mosaic, suffix in ((result.mosaic, ".tiles"), (result.cells, ".cells")):
                if large and mosaic:
                    # Only what a network found is worth going on from.
                    is_given, path = bool(request.options.labels), request.journal.with_suffix(suffix)
                    if is_given or mosaic is result.cells:
                        path.unlink(missing_ok=True)
                        stack.callback(path.unlink)
                    mosaic.store = stack.enter_context(closing(Journal(path, request.key, are_connected=not is_given)))
            result.write(request.paths)
        return Found(result.describe(), result.warnings)

    def pseudo_labels(
        self, predictor: InstancePredictor, pixels: np.ndarray, stains: Stains, keep: float, doubt: float
    ) -> PseudoLabels:
        mosaic = predictor.find_nuclei(prepared(pixels), zoom=1.0)
        found, suspect = mosaic.labels(), likely_nuclei(pixels, stains)
        return PseudoLabels(with_doubt(found, mosaic.scores(), keep, suspect), (found > 0) | suspect)

    def health(self, predictor: InstancePredictor, pixels: np.ndarray, stains: Stains) -> dict[str, float]:
        """Do mirrored views agree, and do the nuclei lie where the stain is?"""
        pixels = pixels[:HEALTH_SIDE, :HEALTH_SIDE]
        views = [prepared(np.ascontiguousarray(each), stains) for each in (pixels, pixels[::-1, ::-1].swapaxes(0, 1))]
        mosaics = [predictor.find_nuclei(view, zoom=1.0) for view in views]
        first, second = (mosaic.labels() for mosaic in mosaics)
        if stains.has_dab and first.any():
            nuclei = mosaics[0].whole()
            _, outside = brown_counts(nuclei, mean_signals(nuclei, views[0])["dab"], views[0])
            stains = replace(stains, has_dab=2 * outside < len(nuclei))  # brown cytoplasm is no missed nucleus
        dark, pale = blobs(pixels, stains)
        dark &= np.any([stain > np.median(stain) + LEAST_CONTRAST for stain in nuclear_stains(pixels, stains)], axis=0)
        if not first.any() and np.mean(dark & pale) < 0.003:
            return {}
        agreement = instance_scores(first, second.T[::-1, ::-1])["aji"] if first.any() else 0.0
        return {"agreement": agreement, **overlap_counts(first > 0, dark & pale, dark | pale)}
