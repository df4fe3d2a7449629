"""Reading every file of a dataset once, so that all its faults are known before any training."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from uda.console import track
from uda.datasets.fields import labels_of
from uda.datasets.samples import Dataset, LabelReader, Sample
from uda.errors import UserError
from uda.imaging.calibration import Given
from uda.imaging.images import RGB
from uda.imaging.rasters import NOTHING_GIVEN, Raster, open_raster
from uda.imaging.stacks import open_planes
from uda.imaging.stains import modality_for
from uda.io.reading import check_size
from uda.provenance.digests import file_digest


@dataclass
class Inventory:
    """What a dataset's files hold."""

    problems: list[str] = field(default_factory=list)
    shapes: list[tuple[int, int]] = field(default_factory=list)
    formats: Counter[str] = field(default_factory=Counter)
    modalities: Counter[str] = field(default_factory=Counter)
    pixel_sizes: list[float] = field(default_factory=list)
    without_pixel_size: list[Path] = field(default_factory=list)
    estimated_diameters: list[float] = field(default_factory=list)  # by calibration, of each image that shows nuclei
    areas: list[np.ndarray] = field(default_factory=list)  # of the objects in each mask
    digest: str = ""

    @property
    def modality(self) -> str:
        return self.modalities.most_common(1)[0][0]

    @property
    def pixel_size(self) -> float | None:
        return float(np.median(self.pixel_sizes)) if self.pixel_sizes else None

    @property
    def diameters(self) -> np.ndarray:
        return np.sqrt(np.concatenate([np.empty(0), *self.areas]) * 4 / np.pi)


def inventory(dataset: Dataset, read_labels: LabelReader | None, given: Given = NOTHING_GIVEN) -> Inventory:
    """Without `read_labels`, no mask is opened or hashed."""
    labelled = read_labels is not None
    found = Inventory(problems=list(dataset.problems) if labelled else [])
    digest, hashed = hashlib.sha256(), set()
    # An image's fields come one after another. Only an unlabelled image may be a stack.
    opened = lru_cache(1)(open_raster if labelled else lambda path, given: open_planes(path, given, 1)[0])
    for sample in track(dataset.samples, f"Checking {dataset.name}"):
        shape = None
        try:
            assert sample.image
            shape = _list_image(found, sample.image, opened(sample.image, given))
            shape = sample.field.shape if sample.field else shape
            if labelled:
                _check_labelled_size(sample, shape)
        except UserError as error:
            found.problems.append(str(error))
        try:
            if read_labels and sample.mask and shape:
                _list_mask(found, sample, shape, read_labels)
            for path in filter(None, (sample.image, sample.mask if labelled else None)):
                digest.update(b"" if path in hashed or not shape else file_digest(path))
                hashed.add(path)
        except UserError as error:
            found.problems.append(str(error))
    found.digest = digest.hexdigest()
    return found


def _check_labelled_size(sample: Sample, shape: tuple[int, int]) -> None:
    try:
        check_size(*shape)
    except UserError as error:
        cure = "On a slide, give outlines, with a rectangle round each field that is labelled."
        raise UserError(f"{sample.image}: {error} {cure}") from error


def _list_image(found: Inventory, path: Path, raster: Raster) -> tuple[int, int]:
    windows, calibration = raster.planes.windows, raster.calibration
    kind = f"{windows.dtype} {'RGB' if windows.channels == RGB else ', '.join(windows.channels)}"
    found.without_pixel_size += [] if windows.pixel_size else [path]
    found.shapes.append(raster.shape)
    found.formats[kind + " slide" * raster.streams] += 1
    found.modalities[modality_for(calibration.stains.kind)] += 1
    found.pixel_sizes += [windows.pixel_size] if windows.pixel_size else []
    found.estimated_diameters += [calibration.diameter] if calibration.diameter else []
    return raster.shape


def _list_mask(found: Inventory, sample: Sample, shape: tuple[int, int], read_labels: LabelReader) -> None:
    assert sample.mask
    labels = labels_of(sample, shape, read_labels)
    if labels.shape != shape:
        raise UserError(
            f"{sample.mask} is {labels.shape[1]}×{labels.shape[0]}, but {sample.image} is "
            f"{shape[1]}×{shape[0]}. Export both at one size."
        )
    found.areas.append(np.bincount(labels.ravel().clip(0))[1:])
