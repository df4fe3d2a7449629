"""What a predictor asks of a model, whatever runs it."""

from typing import NamedTuple, Protocol

import numpy as np


class Objects(NamedTuple):
    labels: np.ndarray  # (H, W) integers: 0, or an object's index plus one
    scores: np.ndarray


class Backend(Protocol):
    grid: int  # tiles that start on multiples of this have the features that the whole image has
    threaded: bool  # whether tiles should go side by side; if not, the backend uses the cores itself

    def find(self, pixels: np.ndarray, size: tuple[int, int]) -> Objects:
        """The objects of an (H, W, 3) uint8 tile, in a label image of `size`, the tile's before any rescaling."""


class SemanticBackend(Protocol):
    threaded: bool

    def logits(self, pixels: np.ndarray) -> np.ndarray:
        """The foreground logit of an (H, W, 3) uint8 image, at any stride."""
