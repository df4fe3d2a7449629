"""What is asked of a prediction, by the command line or from Python."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from uda.errors import UserError
from uda.inference.predictor import Predictor
from uda.io.digests import file_digest, fingerprint
from uda.io.rasters import Raster, open_raster

if TYPE_CHECKING:
    from uda.io.annotations.regions import Regions

RANGES = {"pixel_size": (0.01, 8), "diameter": (3, 400), "positive": (0, 3), "min_score": (0, 1)}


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
        """Names all that must be alike for two inputs to stand in one table."""
        card = predictor.card
        model = (predictor.digest, card.tile, card.views, card.modality, card.stain)
        return fingerprint(model, self.channel, self.diameter, self.positive, self.min_score)

    def open(self, path: Path, predictor: Predictor) -> Raster:
        raster = open_raster(path, predictor.card.modality, self.channel or predictor.card.channel or None)
        raster.pixel_size = self.pixel_size or raster.pixel_size
        return raster

    def regions(self) -> "Regions | None":
        return _read_regions(self.region, file_digest(self.region)) if self.region else None


@lru_cache(maxsize=1)
def _read_regions(path: Path, digest: bytes) -> "Regions":
    """One file may serve a whole batch. The digest has it read again once it is edited."""
    from uda.io.annotations.regions import Regions

    return Regions(path)
