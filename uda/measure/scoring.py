"""IHC as pathologists report it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

POSITIVE_DAB = 0.2  # QuPath's default for a nucleus's mean
COMPARTMENTS = NUCLEUS, CELL, CYTOPLASM, MEMBRANE = "nucleus", "cell", "cytoplasm", "membrane"
ALLRED_SHARES = (0.01, 0.1, 1 / 3, 2 / 3)


@dataclass(frozen=True)
class Scoring:
    thresholds: tuple[float, ...] = (POSITIVE_DAB,)  # one, or the least DAB of 1+, 2+ and 3+
    compartment: str = NUCLEUS

    @property
    def is_graded(self) -> bool:
        return len(self.thresholds) > 1

    @property
    def column(self) -> str:
        return "dab" if self.compartment == NUCLEUS else f"{self.compartment}_dab"

    def grades(self, dab: np.ndarray) -> np.ndarray:
        """0 is negative, as is a cell that lacks the compartment."""
        return (dab[:, None] >= self.thresholds).sum(axis=1, dtype=np.uint8)

    def figures(self, counts: Sequence[int]) -> dict[str, float | None]:
        """From how many nuclei have each grade."""
        total, positive = sum(counts), sum(counts[1:])
        figures = {"positive": positive, "percent_positive": 100 * positive / total if total else None}
        if not self.is_graded:
            return figures
        points = sum(grade * count for grade, count in enumerate(counts))
        figures |= {f"grade_{grade}": counts[grade] for grade in (1, 2, 3)}
        if not total:
            return figures | {"h_score": None, "allred": None}
        # A score for the share, from 1 to 5, and the positive cells' mean grade.
        share_score = 1 + sum(positive / total >= least for least in ALLRED_SHARES)
        return figures | {
            "h_score": 100 * points / total,
            "allred": positive and share_score + int(points / positive + 0.5),
        }
