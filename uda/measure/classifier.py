"""`classes.onnx`: a classifier's network and its card in one file, which needs no torch."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from uda.errors import UserError
from uda.imaging.stain_kind import IN_WORDS
from uda.imaging.survey import softmax
from uda.io.reading import reading
from uda.measure.lens import STRIDE, Lens
from uda.objects.nuclei import Mosaic, Nuclei
from uda.provenance.digests import file_digest
from uda.segment.card import SHIPPED_FOLDER
from uda.segment.onnx_file import open_network

SHIPPED_CLASSES, CARD_KEY = "he", "classes"
CLASSES_FILE, CLASS_WEIGHTS_FILE = "classes.onnx", "classes.safetensors"
MOST_CLASSES = 50


@dataclass(frozen=True, kw_only=True)
class ClassCard:
    names: Sequence[str]
    stains: Sequence[str]  # the kinds that it learnt from
    about: str = ""
    # In fluorescence, a linear model of these adds to the network's logits. It has a row for each, then the biases.
    signals: Sequence[str] = ()
    weights: Sequence[Sequence[float]] = ()

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def signal_logits(self, signals: np.ndarray) -> np.ndarray:
        weights = np.array(self.weights if self.signals else [[0.0] * len(self.names)])
        return signals @ weights[:-1] + weights[-1]


class Classifier:
    def __init__(self, path: Path) -> None:
        with reading(path):
            self.network = open_network(path)
            if CARD_KEY not in self.network.header:
                raise UserError("it gives no classes. Give --classes he, or a run of `uda train --classes`.")
            self.card = ClassCard(**json.loads(self.network.header[CARD_KEY]))

    def check(self, lens: Lens) -> None:
        """Refuse what is unlike all that it learnt from."""
        if (stain := lens.raster.calibration.stains.kind) not in self.card.stains:
            known = " or ".join(IN_WORDS[each] for each in self.card.stains)
            raise UserError(
                f"it is {IN_WORDS[stain]}, but these classes are for {known}. Teach your own with "
                f"`uda train --classes` or, if it was misjudged, give --stain {self.card.stains[0]}."
            )
        if absent := [name for name in self.card.signals if name not in lens.signal_names]:
            raise UserError(f"these classes need {absent[0]}, but it has only {', '.join(lens.signal_names)}.")

    def classify(self, nuclei: Nuclei, mosaic: Mosaic, lens: Lens) -> np.ndarray:
        """(N, classes) probabilities. The mosaic must hold all nuclei within the lens's margin of these."""
        window, order = lens.window_round(nuclei.runs.bounds()), list(map(lens.signal_names.index, self.card.signals))
        signals = lens.signals(nuclei, mosaic)[:, order]
        return self.probabilities(lens.read(window, mosaic), lens.places(nuclei, window), signals)

    def probabilities(self, pixels: np.ndarray, places: np.ndarray, signals: np.ndarray) -> np.ndarray:
        maps = self.network.run(pixels[None], threads=1)[0]
        return softmax(sampled(maps, places) + self.card.signal_logits(signals))


def sampled(maps: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(N, maps), interpolated at (x, y) in the network's input."""
    last = np.array(maps.shape[:0:-1]) - 1
    sites = (places / STRIDE - 0.5).clip(0, last)
    low = np.minimum(sites.astype(int), last - 1)
    (x, y), (right, down) = low.T, (sites - low).T
    upper, lower = (maps[:, row, x] * (1 - right) + maps[:, row, x + 1] * right for row in (y, y + 1))
    return (upper * (1 - down) + lower * down).T


def classes_file(classes: str | Path, name: str = CLASSES_FILE) -> Path:
    """`./he`, or any Path, is a path."""
    path = SHIPPED_FOLDER / SHIPPED_CLASSES if classes == SHIPPED_CLASSES else Path(classes)
    if not path.exists() or (path.is_dir() and not (path / name).exists()):
        raise UserError(
            f"{classes} is no classifier. Give {SHIPPED_CLASSES}, or a finished run of `uda train --classes`."
        )
    return path / name if path.is_dir() else path


def load_classifier(classes: str | Path) -> Classifier:
    return _opened(path := classes_file(classes), file_digest(path))


@lru_cache(maxsize=2)
def _opened(path: Path, digest: bytes) -> Classifier:
    """One serves a whole batch. The digest has it read again once it is trained again."""
    return Classifier(path)
