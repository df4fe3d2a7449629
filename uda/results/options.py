"""What is asked of a prediction, by the command line or from Python."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import uda
from uda.datasets.pairing import as_text
from uda.errors import UserError, unknown_name
from uda.imaging.calibration import Given
from uda.imaging.images import Source
from uda.imaging.joined import Joined
from uda.imaging.rasters import Raster, raster_of
from uda.imaging.readers import open_source
from uda.imaging.readers.contents import checked_axes
from uda.imaging.stacks import MAX, Z_MODES, Stack
from uda.imaging.stains import BRIGHTFIELD, FLUORESCENCE, IHC, read_stain_vectors
from uda.imaging.windows import Windows
from uda.measure.classifier import CLASSES_FILE, SHIPPED_CLASSES, Classifier, classes_file, load_classifier
from uda.measure.scoring import COMPARTMENTS, NUCLEUS, POSITIVE_DAB, Scoring
from uda.provenance.digests import file_digest, fingerprint
from uda.results.patterns import Parts, Pattern
from uda.segment.card import ONNX_FILE, SHIPPED_FOLDER, SHIPPED_NAME, WEIGHTS_FILE
from uda.segment.predictor import Predictor

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions

RANGES = {"pixel_size": (0.01, 8), "diameter": (3, 400), "min_score": (0, 1), "z_spacing": (0.001, 1000)}
USUAL_IN_A_CARD = {"stain": ("auto",), "tile": (1024, 1536), "views": (1,)}
DARKEST_DAB, FARTHEST_CELL = 3, 400  # an optical density; px
IN_PIXELS = "px"


@dataclass(frozen=True, kw_only=True)
class Options:
    pixel_size: float | None = None
    diameter: float | None = None
    channel: str | None = None
    white: tuple[float, ...] | None = None
    stain_vectors: Path | None = None
    region: Path | None = None
    positive: tuple[float, ...] | None = None
    positive_in: str | None = None
    cells: str | None = None  # in µm, or with IN_PIXELS after it
    cell_channels: tuple[str, ...] | None = None
    min_area: str | None = None  # likewise
    classes: str | Path | None = None  # the shipped ones' name, or a path
    min_score: float | None = None
    z: str | None = None  # what to make of a z-stack
    axes: str | None = None
    z_spacing: float | None = None
    pattern: str | None = None
    labels: Path | None = None  # to measure, in place of a model's nuclei
    parts: Parts = field(default_factory=Parts)  # what the pattern says of one input

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UserError(f"{name} is {value}, but must be from {low} to {high}.")
        if self.positive_in not in (None, *COMPARTMENTS):
            raise unknown_name("compartment", str(self.positive_in), COMPARTMENTS)
        if self.z not in (None, *Z_MODES):
            raise unknown_name("way for z", str(self.z), Z_MODES)
        if not self.cells and (self.cell_channels or self.scoring.compartment != NUCLEUS):
            flag = "--cell-channels" if self.cell_channels else f"--positive-in {self.positive_in}"
            raise UserError(f"{flag} needs cells. Say how far they may reach, as with --cells 5.")

    @classmethod
    def of(cls, **arguments: Any) -> "Options":
        """From arguments as the command line and the Python API take them."""
        readers: dict[str, Callable[[Any], Any]] = {
            "channel": str,
            "axes": checked_axes,
            "white": _colour,
            "positive": _thresholds,
            "cells": partial(_amount, "cells"),
            "min_area": partial(_amount, "min_area"),
            "cell_channels": _names,
            "classes": lambda given: given if given == SHIPPED_CLASSES else classes_file(given).absolute(),
            "pattern": lambda text: Pattern(text).text,
            **dict.fromkeys(("stain_vectors", "region", "labels"), lambda path: Path(path) if path else None),
        }
        given = {name: value for name, value in arguments.items() if value is not None}
        return cls(**{name: readers[name](value) if name in readers else value for name, value in given.items()})

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.positive or (POSITIVE_DAB,), self.positive_in or NUCLEUS)

    def reach(self, pixel_size: float | None) -> float:
        """Of a cell beyond its nucleus, in pixels; 0 with no cells."""
        reach = _in_pixels("--cells", self.cells, pixel_size, 1)
        if self.cells and not 1 <= reach <= FARTHEST_CELL:
            raise UserError(f"--cells {self.cells} is {reach:.3g} px, but must be from 1 to {FARTHEST_CELL} px.")
        return reach

    def least_area(self, pixel_size: float | None) -> float:
        return _in_pixels("--min-area", self.min_area, pixel_size, 2)

    def settings_key(self, predictor: Predictor) -> str:
        """Names all that makes a batch's results, but for what may differ by input."""
        card, vectors = predictor.card, self.stain_vectors and file_digest(self.stain_vectors).hex()
        model = (predictor.digest, card.tile, card.views, card.modality, card.stain)
        alike = asdict(self) | dict.fromkeys(("region", "pixel_size", "labels", "parts")) | {"stain_vectors": vectors}
        alike["classes"] = self.classes and file_digest(classes_file(self.classes)).hex()
        return fingerprint(uda.__version__, model, alike)

    def flags(self) -> dict[str, str]:
        """Those that were given, as they would be typed, but for the folders of files."""
        classes = (
            self.classes
            and f"{_model_name(classes_file(self.classes))} ({file_digest(classes_file(self.classes)).hex()[:8]})"
        )
        return _as_flags(asdict(self) | {"parts": None, "classes": classes})

    def describe(self, predictor: Predictor) -> str:
        """What made a result, for people to read. Tables are passed around, so it holds no path."""
        card = asdict(predictor.card)
        flags = _as_flags({name: card[name] for name, usual in USUAL_IN_A_CARD.items() if card[name] not in usual})
        maker = "measure" if self.labels else f"{_model_name(predictor.file)} ({predictor.digest[:8]})"
        made_by = f"{maker} in uda {uda.__version__}"
        return " ".join([made_by, *(f"{flag} {value}" for flag, value in (flags | self.flags()).items())])

    def given(self, predictor: Predictor) -> Given:
        """These options over what the model expects."""
        given = replace(predictor.given, pixel_size=self.pixel_size, channel=self.channel or predictor.given.channel)
        stains, background = read_stain_vectors(self.stain_vectors) if self.stain_vectors else (None, None)
        if stains or self.white:
            if given.modality == FLUORESCENCE:
                raise UserError("--white and --stain-vectors are for brightfield, so they cannot go with fluorescence.")
            given = replace(given, modality=BRIGHTFIELD, white=self.white or background, stains=stains)
        elif (len(self.parts.channel_files) > 1 or self.cell_channels) and given.modality != BRIGHTFIELD:
            given = replace(given, modality=FLUORESCENCE)
        stain = stains.kind if stains and given.stain == "auto" else given.stain
        return replace(given, stain=IHC if self.positive or self.positive_in else stain)

    def open(self, path: Path, predictor: Predictor, dataset_pixel_size: float | None = None) -> Raster | Stack:
        files = self.parts.channel_files
        source = Joined(files, self.axes) if len(files) > 1 else open_source(path, allow_stack=True, axes=self.axes)
        source.pixel_size = source.pixel_size or dataset_pixel_size
        return self.calibrated(source, path, predictor)

    def calibrated(self, source: Source, path: Path | None, predictor: Predictor) -> Raster | Stack:
        if source.is_stack:
            return Stack(source, path, self.given(predictor), is_projected=self.z == MAX)
        return raster_of(Windows(source, path), self.given(predictor))

    def classifier(self) -> Classifier | None:
        return load_classifier(self.classes) if self.classes else None

    def regions(self) -> "Regions | None":
        return _read_regions(self.region, file_digest(self.region)) if self.region else None


def _numbers(given: str | float | Sequence[float]) -> tuple[float, ...]:
    """None if one is no number."""
    with suppress(ValueError, TypeError):
        return tuple(map(float, given.replace(",", " ").split() if isinstance(given, str) else np.ravel(given)))
    return ()


def _colour(white: str | Sequence[float]) -> tuple[float, ...]:
    if len(values := _numbers(white)) == 3 and all(0 < value < math.inf for value in values):
        return values
    raise UserError(f"white is {white}, but must be three numbers above 0, such as 240,238,235.")


def _thresholds(positive: str | float | Sequence[float]) -> tuple[float, ...]:
    values = _numbers(positive)
    if len(values) in (1, 3) and all(0 <= each <= DARKEST_DAB for each in values) and all(np.diff(values) > 0):
        return values
    raise UserError(
        f"positive is {positive}, but must be from 0 to {DARKEST_DAB}: one number, or three that rise, as 0.2,0.4,0.6."
    )


def _names(names: str | int | Sequence[str | int]) -> tuple[str, ...]:
    listed = names if isinstance(names, list | tuple) else str(names).split(",")
    return tuple(dict.fromkeys(str(name).strip() for name in listed))


def _amount(name: str, given: str | float) -> str:
    number, unit = re.sub(r"(px|[uµμ]m[2²]?)$", "", text := str(given).strip().lower()), text.endswith(IN_PIXELS)
    if len(values := _numbers(number)) != 1 or not 0 <= values[0] < math.inf:
        microns = "µm" if name == "cells" else "µm²"
        raise UserError(f"{name} is {given}, but must be a number of {microns}, such as 5, or of pixels, such as 12px.")
    return f"{values[0]:g}{IN_PIXELS * unit}"


def _in_pixels(flag: str, amount: str | None, pixel_size: float | None, dimensions: int) -> float:
    if not (number := float((amount or "0").removesuffix(IN_PIXELS))) or str(amount).endswith(IN_PIXELS):
        return number
    if not pixel_size:
        raise UserError(f"its pixel size is unknown, which {flag} {amount} needs. Give --pixel-size, or {amount}px.")
    return number / pixel_size**dimensions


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
    return as_text(file.parent.name if file.name in (ONNX_FILE, WEIGHTS_FILE, CLASSES_FILE) else file.name)


@lru_cache(maxsize=1)
def _read_regions(path: Path, digest: bytes) -> "Regions":
    """One file may serve a whole batch. The digest has it read again once it is edited."""
    from uda.objects.annotations.regions import Regions

    return Regions(path)
