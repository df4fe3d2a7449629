"""Measuring whether synthesis kept nuclei where their labels are."""

from collections.abc import Iterable

import numpy as np

from uda.data.patches import Patch


def nuclear_contrast(patches: Iterable[Patch]) -> float:
    """The mean correlation of darkness with the mask: near 1 is right, below 0 is swapped with the background."""
    correlations = []
    for patch in patches:
        assert patch.labels is not None
        darkness, inside = -patch.pixels.mean(axis=2).ravel(), patch.labels.ravel() > 0
        if inside.any() and not inside.all():
            correlations.append(np.corrcoef(darkness, inside)[0, 1] if np.ptp(darkness) else 0.0)
    return float(np.mean(correlations)) if correlations else 0.0
