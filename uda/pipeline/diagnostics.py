"""What can be learnt about a model with no target label: its health check, and how it sees both domains."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from uda.data.batches import stack_pixels
from uda.data.patches import Patch, PatchSource
from uda.datasets.samples import evenly_spaced
from uda.engine.processes import shared_map
from uda.evaluation.health import health_score
from uda.segment.predictor import Predictor
from uda.tasks import Task

HEALTH_IMAGES = 16
FEATURE_PATCHES, FEATURE_SIDE = 48, 96


def check_health(predictor: Predictor, task: Task, target: Sequence[Patch]) -> dict[str, float]:
    chosen = [target[index] for index in evenly_spaced(len(target), HEALTH_IMAGES)]
    return health_score(
        shared_map(lambda image: task.health(predictor, image.pixels, image.stains), chosen, "Health check")
    )


@torch.no_grad()
def embed_domains(model: nn.Module, source: PatchSource, target: PatchSource) -> dict[str, list]:
    """Patches of both domains as points: the first two principal components of their mean deepest feature."""
    rng, training = np.random.default_rng(0), model.training
    patches = [domain.draw(rng, FEATURE_SIDE) for domain in (source, target) for _ in range(FEATURE_PATCHES)]
    images = stack_pixels(patches).to(next(model.parameters()).device) * 255
    deepest = [list(model.eval().extract(chunk).values())[-1] for chunk in images.split(16)]  # type: ignore[operator]
    model.train(training)
    features = torch.cat(deepest).mean((2, 3)).double().nan_to_num().cpu().numpy()
    left, spread, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    points = (left[:, :2] * spread[:2]).round(4).tolist()
    return {"source": points[:FEATURE_PATCHES], "target": points[FEATURE_PATCHES:]}
