"""What is asked of a prediction, by the command line or from Python."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import uda
from uda.datasets.pairing import as_text
from uda.errors import UserError
from uda.imaging.calibration import Given
from uda.imaging.rasters import Raster, open_raster
from uda.imaging.stains import BRIGHTFIELD, FLUORESCENCE, IHC, read_stain_vectors
from uda.provenance.digests import file_digest, fingerprint
from uda.segment.card import ONNX_FILE, SHIPPED_FOLDER, SHIPPED_NAME, WEIGHTS_FILE
from uda.segment.predictor import Predictor

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions

RANGES = {"pixel_size": (0.01, 8), "diameter": (3, 400), "positive": (0, 3), "min_score": (0, 1)}
USUAL_IN_A_CARD = {"stain": "auto", "tile": 1024, "views": 1}


@dataclass(frozen=True, kw_only=True)
class Options:
    pixel_size: float | None = None
    diameter: float | None = None
    channel: str | None = None
    white: tuple[float, ...] | None = None
    stain_vectors: Path | None = None
    region: Path | None = None
    positive: float | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UserError(f"{name} is {value}, but must be from {low} to {high}.")

    @classmethod
    def of(
        cls,
        *,
        channel: str | int | None,
        white: str | Sequence[float] | None,
        stain_vectors: str | Path | None,
        region: str | Path | None,
        **numbers: float | None,
    ) -> "Options":
        """From arguments as the Python API takes them."""
        return cls(
            channel=None if channel is None else str(channel),
            white=None if white is None else _colour(white),
            stain_vectors=Path(stain_vectors) if stain_vectors else None,
            region=Path(region) if region else None,
            **numbers,
        )

    def settings_key(self, predictor: Predictor) -> str:
        """Names all that makes a batch's results, but for what may differ by input: its region and pixel size."""
        card, vectors = predictor.card, self.stain_vectors and file_digest(self.stain_vectors).hex()
        model = (predictor.digest, card.tile, card.views, card.modality, card.stain)
        alike = asdict(self) | {"region": None, "pixel_size": None, "stain_vectors": vectors}
        return fingerprint(uda.__version__, model, alike)

    def flags(self) -> dict[str, str]:
        """Those that were given, as they would be typed, but for the folders of files."""
        return _as_flags(asdict(self))

    def describe(self, predictor: Predictor) -> str:
        """What made a result, for people to read. Tables are passed around, so it holds no path."""
        card = asdict(predictor.card)
        flags = _as_flags({name: card[name] for name, usual in USUAL_IN_A_CARD.items() if card[name] != usual})
        made_by = f"{_model_name(predictor.file)} ({predictor.digest[:8]}) in uda {uda.__version__}"
        return " ".join([made_by, *(f"{flag} {value}" for flag, value in (flags | self.flags()).items())])

    def given(self, predictor: Predictor) -> Given:
        """These options over what the model expects."""
        given = replace(predictor.given, pixel_size=self.pixel_size, channel=self.channel or predictor.given.channel)
        stains, background = read_stain_vectors(self.stain_vectors) if self.stain_vectors else (None, None)
        if stains or self.white:
            if given.modality == FLUORESCENCE:
                raise UserError("--white and --stain-vectors are for brightfield, so they cannot go with fluorescence.")
            given = replace(given, modality=BRIGHTFIELD, white=self.white or background, stains=stains)
        stain = IHC if self.positive is not None else stains.kind if stains and given.stain == "auto" else given.stain
        return replace(given, stain=stain)

    def open(self, path: Path, predictor: Predictor, dataset_pixel_size: float | None = None) -> Raster:
        raster = open_raster(path, self.given(predictor))
        return replace(
            raster, calibration=replace(raster.calibration, pixel_size=raster.pixel_size or dataset_pixel_size)
        )

    def regions(self) -> "Regions | None":
        return _read_regions(self.region, file_digest(self.region)) if self.region else None


def _colour(white: str | Sequence[float]) -> tuple[float, ...]:
    with suppress(ValueError, TypeError):
        values = tuple(map(float, white.replace(",", " ").split() if isinstance(white, str) else white))
        if len(values) == 3 and all(0 < value < math.inf for value in values):
            return values
    raise UserError(f"white is {white}, but must be three numbers above 0, such as 240,238,235.")


def _as_flags(values: dict[str, Any]) -> dict[str, str]:
    def typed(value: Any) -> str:
        if isinstance(value, tuple):
            return ",".join(map(typed, value))
        return as_text(value.name) if isinstance(value, Path) else value if isinstance(value, str) else f"{value:g}"

    return {f"--{name.replace('_', '-')}": typed(value) for name, value in values.items() if value is not None}


def _model_name(file: Path | None) -> str:
    if file is None:
        return "a model"
    if file.parent == SHIPPED_FOLDER:
        return SHIPPED_NAME
    return as_text(file.parent.name if file.name in (ONNX_FILE, WEIGHTS_FILE) else file.name)


@lru_cache(maxsize=1)
def _read_regions(path: Path, digest: bytes) -> "Regions":
    """One file may serve a whole batch. The digest has it read again once it is edited."""
    from uda.objects.annotations.regions import Regions

    return Regions(path)
