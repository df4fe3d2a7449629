"""The label-free health score."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from uda.io.reading import read_json

POOR, SOUND = 0.3, 0.5
# Models taught with true labels cover about this share of the stain. Much of the rest is not nuclei.
FULL_COVERAGE = 0.6


def overlap_counts(found: np.ndarray, surely_stained: np.ndarray, maybe_stained: np.ndarray) -> dict[str, float]:
    """The share of the nuclear stain that nuclei cover, and the share of the nuclei that lies on some."""
    return {"coverage": _share(found[surely_stained]), "purity": _share(maybe_stained[found])}


def _share(flags: np.ndarray) -> float:
    return float(flags.mean()) if flags.size else 0.0


def health_score(images: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each part over the images, and their "score"."""
    images = [image for image in images if image] or [{"agreement": 0.0}]
    return _scored({name: float(np.mean([image[name] for image in images])) for name in images[0]})


def _scored(parts: dict[str, float]) -> dict[str, float]:
    """The score is a product, so that failing any one part fails the whole."""
    factors = [min(1, part / FULL_COVERAGE) if name == "coverage" else part for name, part in parts.items()]
    return {"score": float(np.prod(factors)), **parts}


def read_health(run: Path) -> dict[str, float] | None:
    """The score is worked out from the stored parts, so that runs of any release compare."""
    if not (run / "health.json").exists():
        return None
    return _scored({name: part for name, part in read_json(run / "health.json").items() if name != "score"})


def describe_health(health: Mapping[str, float]) -> str:
    parts = ", ".join(f"{name} {value:.2f}" for name, value in health.items() if name != "score")
    verdict = (
        "poor: do not trust this model"
        if health["score"] < POOR
        else "doubtful: look at overlays"
        if health["score"] < SOUND
        else "sound"
    )
    return f"{health['score']:.2f} ({parts}), {verdict}"
