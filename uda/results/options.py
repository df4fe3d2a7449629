"""What is asked of a prediction, by the command line or from Python."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import uda
from uda.datasets.pairing import as_text
from uda.errors import UserError
from uda.inference.card import ONNX_FILE, SHIPPED_FOLDER, SHIPPED_NAME, WEIGHTS_FILE
from uda.inference.predictor import Predictor
from uda.io.digests import file_digest, fingerprint
from uda.io.rasters import Raster, open_raster

if TYPE_CHECKING:
    from uda.io.annotations.regions import Regions

RANGES = {"pixel_size": (0.01, 8), "diameter": (3, 400), "positive": (0, 3), "min_score": (0, 1)}
USUAL_IN_A_CARD = {"stain": "auto", "tile": 1024, "views": 1}


@dataclass(frozen=True, kw_only=True)
class Options:
    pixel_size: float | None = None
    diameter: float | None = None
    channel: str | None = None
    region: Path | None = None
    positive: float | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UserError(f"{name} is {value}, but must be from {low} to {high}.")

    @classmethod
    def of(cls, channel: str | int | None, region: str | Path | None, **numbers: float | None) -> "Options":
        """From arguments as the Python API takes them."""
        return cls(
            channel=None if channel is None else str(channel), region=Path(region) if region else None, **numbers
        )

    def settings_key(self, predictor: Predictor) -> str:
        """Names all that makes a batch's results, but for what may differ by input: its region and pixel size."""
        card = predictor.card
        model = (predictor.digest, card.tile, card.views, card.modality, card.stain)
        return fingerprint(uda.__version__, model, self.channel, self.diameter, self.positive, self.min_score)

    def describe(self, predictor: Predictor) -> str:
        """What made a result, for people to read. Tables are passed around, so it holds no path."""
        card = asdict(predictor.card)
        flags = {name: card[name] for name, usual in USUAL_IN_A_CARD.items() if card[name] != usual}
        flags |= asdict(self) | {"region": self.region and as_text(self.region.name)}
        given = [
            f"--{name.replace('_', '-')} {value if isinstance(value, str) else format(value, 'g')}"
            for name, value in flags.items()
            if value is not None
        ]
        made_by = f"{_model_name(predictor.file)} ({predictor.digest[:8]}) in uda {uda.__version__}"
        return " ".join([made_by, *given])

    def open(self, path: Path, predictor: Predictor) -> Raster:
        raster = open_raster(path, predictor.card.modality, self.channel or predictor.card.channel or None)
        raster.pixel_size = self.pixel_size or raster.pixel_size
        return raster

    def regions(self) -> "Regions | None":
        return _read_regions(self.region, file_digest(self.region)) if self.region else None


def _model_name(file: Path | None) -> str:
    if file is None:
        return "a model"
    if file.parent == SHIPPED_FOLDER:
        return SHIPPED_NAME
    return as_text(file.parent.name if file.name in (ONNX_FILE, WEIGHTS_FILE) else file.name)


@lru_cache(maxsize=1)
def _read_regions(path: Path, digest: bytes) -> "Regions":
    """One file may serve a whole batch. The digest has it read again once it is edited."""
    from uda.io.annotations.regions import Regions

    return Regions(path)
