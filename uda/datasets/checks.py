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
from uda.io.digests import file_digest
from uda.io.images import RGB, Source, StoredImage
from uda.io.intensity import BRIGHTFIELD, choose_display, modality_of
from uda.io.rasters import open_sampled
from uda.io.reading import check_size


@dataclass
class Survey:
    """What a dataset's files hold."""

    problems: list[str] = field(default_factory=list)
    shapes: list[tuple[int, int]] = field(default_factory=list)
    formats: Counter[str] = field(default_factory=Counter)
    modalities: Counter[str] = field(default_factory=Counter)
    pixel_sizes: list[float] = field(default_factory=list)
    without_pixel_size: list[Path] = field(default_factory=list)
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


def survey(
    dataset: Dataset, read_labels: LabelReader | None, channel: str | None = None, modality: str = "auto"
) -> Survey:
    """Without `read_labels`, no mask is opened or hashed."""
    labelled = read_labels is not None
    found = Survey(problems=list(dataset.problems) if labelled else [])
    digest, hashed = hashlib.sha256(), set()
    channel_problems: list[tuple[bool, str]] = []
    opened = lru_cache(1)(open_sampled)  # an image's fields come one after another
    for sample in track(dataset.samples, f"Checking {dataset.name}"):
        shape = None
        try:
            assert sample.image
            shape = _survey_image(found, sample, *opened(sample.image), channel, modality, channel_problems)
            shape = sample.field.shape if sample.field else shape
            if labelled:
                _check_labelled_size(sample, shape)
        except UserError as error:
            found.problems.append(str(error))
        try:
            if read_labels and sample.mask and shape:
                _survey_mask(found, sample, shape, read_labels)
            for path in filter(None, (sample.image, sample.mask if labelled else None)):
                digest.update(b"" if path in hashed or not shape else file_digest(path))
                hashed.add(path)
        except UserError as error:
            found.problems.append(str(error))
    # One dark tile among stained ones is no false-colour image, and needs no channel.
    found.problems += [text for rgb, text in channel_problems if not rgb or found.modality != BRIGHTFIELD]
    found.digest = digest.hexdigest()
    return found


def _check_labelled_size(sample: Sample, shape: tuple[int, int]) -> None:
    try:
        check_size(*shape)
    except UserError as error:
        cure = "On a slide, give outlines, with a rectangle round each field that is labelled."
        raise UserError(f"{sample.image}: {error} {cure}") from error


def _survey_image(
    found: Survey,
    sample: Sample,
    source: Source,
    stored: StoredImage,
    channel: str | None,
    expected: str,
    channel_problems: list,
) -> tuple[int, int]:
    assert sample.image
    shape, pixel_size, modality = source.levels[0], source.pixel_size, modality_of(stored, expected)
    kind = f"{stored.pixels.dtype} {'RGB' if stored.channels == RGB else ', '.join(stored.channels)}"
    kind += " slide" * source.streams
    try:
        choose_display(stored, modality, channel)
    except UserError as error:
        channel_problems.append((stored.channels == RGB, f"{sample.image}: {error}"))
    found.without_pixel_size += [] if pixel_size else [sample.image]
    found.shapes.append(shape)
    found.formats[kind] += 1
    found.modalities[modality] += 1
    found.pixel_sizes += [pixel_size] if pixel_size else []
    return shape


def _survey_mask(found: Survey, sample: Sample, shape: tuple[int, int], read_labels: LabelReader) -> None:
    assert sample.mask
    labels = labels_of(sample, shape, read_labels)
    if labels.shape != shape:
        raise UserError(
            f"{sample.mask} is {labels.shape[1]}×{labels.shape[0]}, but {sample.image} is "
            f"{shape[1]}×{shape[0]}. Export both at one size."
        )
    found.areas.append(np.bincount(labels.ravel().clip(0))[1:])
