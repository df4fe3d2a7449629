"""What a task decides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from uda.imaging.rasters import Raster
from uda.imaging.stacks import Stack
from uda.imaging.stains import Stains
from uda.results.models import Model
from uda.results.options import Options
from uda.segment.card import ModelCard
from uda.segment.predictor import Predictor

P = TypeVar("P", bound=Predictor)


@dataclass(frozen=True)
class Request:
    """One input's share of `uda predict`."""

    name: str
    file: Path
    paths: Mapping[str, Path]  # by format
    options: Options
    journal: Path
    key: str  # names the input, the model and the options


class Found(NamedTuple):
    description: str  # in a few words
    warnings: Sequence[str] = ()


class PseudoLabels(NamedTuple):
    labels: np.ndarray  # objects that the teacher is sure of, background, and IGNORE
    possible: np.ndarray  # every pixel that may belong to an object


class Task(ABC, Generic[P]):
    name: str
    formats: tuple[str, ...]
    foreign_flags: tuple[str, ...] = ()  # of `uda predict`, which it could not obey
    # Whether the model sees each whole image at one size. Pixel size, tiles and regions then have no meaning.
    whole_images: bool

    @abstractmethod
    def predictor(self, card: ModelCard, backend: Any) -> Model: ...

    @abstractmethod
    def read_labels(self, path: Path, size: tuple[int, int] | None = None, image: str = "") -> np.ndarray: ...

    @abstractmethod
    def read_prediction(self, path: Path, size: tuple[int, int], image: str) -> np.ndarray:
        """Unlike labels, a prediction is scored however implausible it is."""

    @abstractmethod
    def score(self, truth: np.ndarray, prediction: np.ndarray, threshold: float = 0.5) -> dict[str, float]:
        """Of two arrays as the readers give them. Probabilities are cut at `threshold`."""

    def gains(self, truth: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
        """What mending each kind of mistake would add to the main score."""
        return {}

    def score_masks(self, truth: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
        """Of two arrays as users have them."""
        return self.score(truth, prediction)

    @abstractmethod
    def predict(self, predictor: P, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
        """The label image to keep, and the prediction to score."""

    @abstractmethod
    def write(self, predictor: P, raster: Raster | Stack, request: Request) -> Found:
        """Predict, and write the files asked for."""

    @abstractmethod
    def pseudo_labels(
        self, predictor: P, pixels: np.ndarray, stains: Stains, keep: float, doubt: float
    ) -> PseudoLabels:
        """Of an image as the model sees it. Scores from `doubt` to `keep` are neither taught nor denied."""

    @abstractmethod
    def health(self, predictor: P, pixels: np.ndarray, stains: Stains) -> dict[str, float]:
        """The parts of the health score, for an image as the model sees it. None if it is rightly empty."""
