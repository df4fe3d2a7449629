"""One foreground class, such as polyps."""

from pathlib import Path

import numpy as np
import tifffile

from uda.errors import UserError
from uda.evaluation.instances import check_shapes
from uda.evaluation.semantic import semantic_scores
from uda.imaging.images import write_picture
from uda.imaging.rasters import Raster, prepared
from uda.imaging.readers import IMAGE_SUFFIXES, read_stored
from uda.imaging.stacks import Stack
from uda.imaging.stains import Stains
from uda.io.atomic import atomic_path
from uda.objects.labels import read_foreground, write_labels
from uda.objects.masks import IGNORE
from uda.objects.overlays import outlined
from uda.results.models import SemanticModel
from uda.segment.backend import SemanticBackend
from uda.segment.card import ModelCard
from uda.segment.semantic import SemanticPredictor
from uda.tasks.base import Found, PseudoLabels, Request, Task


class SemanticTask(Task[SemanticPredictor]):
    name = "semantic"
    formats = ("labels", "probability", "overlay")
    foreign_flags = (
        *("--region", "--positive", "--positive-in", "--min-score", "--min-area", "--white", "--stain-vectors"),
        *("--cells", "--classes", "--z", "--z-spacing", "--pattern"),
    )
    whole_images = True

    def predictor(self, card: ModelCard, backend: SemanticBackend) -> SemanticModel:
        return SemanticModel(card, backend)

    def read_labels(self, path: Path, size: tuple[int, int] | None = None, image: str = "") -> np.ndarray:
        return read_foreground(path, size, image)

    def read_prediction(self, path: Path, size: tuple[int, int], image: str) -> np.ndarray:
        """A mask, or probabilities as floats or from 0 to 255."""
        if path.suffix.lower() in IMAGE_SUFFIXES - {".jpg", ".jpeg"}:
            values = read_stored(path, as_mask=True).pixels.max(axis=2)
            if values.dtype.kind == "f" and values.max() <= 1:
                return values
            if values.dtype == np.uint8 and values.max() > 245:
                return values / 255
        return read_foreground(path, size, image) > 0

    def score(self, truth: np.ndarray, prediction: np.ndarray, threshold: float = 0.5) -> dict[str, float]:
        check_shapes(truth.shape, prediction.shape)
        known = truth != IGNORE
        return semantic_scores(truth[known], prediction[known], threshold)

    def predict(self, predictor: SemanticPredictor, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
        probability = predictor.probability(raster)
        return predictor.mask(probability), probability

    def write(self, predictor: SemanticPredictor, raster: Raster | Stack, request: Request) -> Found:
        if isinstance(raster, Stack):
            raise UserError("it is a stack, and a semantic model takes flat images. Save each plane as a file.")
        probability, paths = predictor.probability(raster), request.paths
        mask = predictor.mask(probability)
        if "labels" in paths:
            write_labels(paths["labels"], mask)
        if "overlay" in paths:
            write_picture(paths["overlay"], outlined(raster.picture((0, 0, *raster.shape)), mask))
        if "probability" in paths:
            with atomic_path(paths["probability"]) as partial:
                tifffile.imwrite(partial, probability, compression="zlib")
        return Found(f"{mask.mean():.1%} foreground")

    def pseudo_labels(
        self, predictor: SemanticPredictor, pixels: np.ndarray, stains: Stains, keep: float, doubt: float
    ) -> PseudoLabels:
        probability = predictor.probability(prepared(pixels))
        sure, possible = probability >= keep, probability >= doubt
        return PseudoLabels(np.where(sure, 1, IGNORE * possible).astype(np.int32), possible)

    def health(self, predictor: SemanticPredictor, pixels: np.ndarray, stains: Stains) -> dict[str, float]:
        first, second = (
            predictor.mask(predictor.probability(prepared(np.ascontiguousarray(view))))
            for view in (pixels, pixels[::-1, ::-1])
        )
        found_some = first.any() and not first.all()
        return {"agreement": semantic_scores(first, second[::-1, ::-1])["iou"] if found_some else 0.0}
