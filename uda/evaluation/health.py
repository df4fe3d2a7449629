"""The label-free health score."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

POOR, SOUND = 0.15, 0.35


def overlap_counts(found: np.ndarray, surely_stained: np.ndarray, maybe_stained: np.ndarray) -> dict[str, float]:
    """The share of the haematoxylin that nuclei cover, and the share of the nuclei that lies on some."""
    return {"coverage": _share(found[surely_stained]), "purity": _share(maybe_stained[found])}


def _share(flags: np.ndarray) -> float:
    return float(flags.mean()) if flags.size else 0.0


def health_score(images: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each part, and under "score" their product, so that failing any one fails the whole."""
    parts = pd.DataFrame(images).mean()
    return {"score": float(parts.prod()), **parts.to_dict()}


def describe_health(health: Mapping[str, float]) -> str:
    parts = " × ".join(f"{name} {value:.2f}" for name, value in health.items() if name != "score")
    verdict = (
        "poor: do not trust this model"
        if health["score"] < POOR
        else "doubtful: look at overlays"
        if health["score"] < SOUND
        else "sound"
    )
    return f"{health['score']:.2f} ({parts}), {verdict}"
