"""What can be learnt about a model with no target label: its health check, and how it sees both domains."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from uda.data.batches import stack_pixels
from uda.data.patches import Crops, Patch, evenly_spaced
from uda.engine.processes import shared_map
from uda.evaluation.health import health_score, overlap_counts
from uda.evaluation.instances import instance_scores
from uda.evaluation.semantic import semantic_scores
from uda.inference.instances import InstancePredictor
from uda.inference.loading import predictor_for
from uda.inference.predictor import Predictor
from uda.io.rasters import ArrayRaster
from uda.synthesis.backgrounds import stained_blobs

HEALTH_IMAGES, HEALTH_SIDE = 16, 384
FEATURE_PATCHES, FEATURE_SIDE = 48, 96


def check_health(predictor: Predictor, target: Sequence[Patch]) -> dict[str, float]:
    """Do flipped views agree, and do the nuclei lie where the haematoxylin is?"""
    single_view = predictor.cfg.clone()
    single_view.TEST.VIEWS = 1
    single_view.DATA.TARGET_MODALITY = "brightfield"  # target patches are already as the model sees them
    predictor = predictor_for(predictor.model, single_view)

    def examine(image: Patch) -> dict[str, float]:
        if not isinstance(predictor, InstancePredictor):
            first, second = (predictor.predict(image.pixels), predictor.predict(image.pixels[::-1, ::-1])[::-1, ::-1])
            return {"agreement": semantic_scores(first, second)["iou"] if first.any() and not first.all() else 0.0}
        pixels = image.pixels[:HEALTH_SIDE, :HEALTH_SIDE]
        views = (pixels, pixels[::-1, ::-1].transpose(1, 0, 2))
        first, second = (
            predictor.find_nuclei(ArrayRaster(np.ascontiguousarray(view)), zoom=1.0).labels() for view in views
        )
        dark, pale = stained_blobs(pixels)
        agreement = instance_scores(first, second.T[::-1, ::-1])["aji"] if first.any() else 0.0
        return {"agreement": agreement, **overlap_counts(first > 0, dark & pale, dark | pale)}

    chosen = [target[index] for index in evenly_spaced(len(target), HEALTH_IMAGES)]
    return health_score(shared_map(examine, chosen, "Health check"))


@torch.no_grad()
def embed_domains(model: nn.Module, source: Sequence[Patch], target: Sequence[Patch], whole: bool) -> dict[str, list]:
    """Patches of both domains as points: the first two principal components of their mean deepest feature."""
    rng, training = np.random.default_rng(0), model.training
    patches = [
        Crops(images, (1, 1), whole=whole).draw(rng, FEATURE_SIDE)
        for images in (source, target)
        for _ in range(FEATURE_PATCHES)
    ]
    images = stack_pixels(patches).to(next(model.parameters()).device) * 255
    deepest = [list(model.eval().extract(chunk).values())[-1] for chunk in images.split(16)]  # type: ignore[operator]
    model.train(training)
    features = torch.cat(deepest).mean((2, 3)).double().nan_to_num().cpu().numpy()
    left, spread, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    points = (left[:, :2] * spread[:2]).round(4).tolist()
    return {"source": points[:FEATURE_PATCHES], "target": points[FEATURE_PATCHES:]}
