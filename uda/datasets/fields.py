"""Samples that are one labelled region of an image or a slide."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from uda.datasets.samples import Dataset, LabelReader, Sample
from uda.errors import UserError
from uda.imaging.rasters import Raster
from uda.imaging.readers import open_source
from uda.io.reading import reading
from uda.objects.annotations.coco import coco_images
from uda.objects.annotations.fields import fields_of
from uda.objects.labels import OUTLINE_READERS, numbered
from uda.objects.plausibility import check_plausible


def in_fields(dataset: Dataset, least_pixels: int = 0) -> Dataset:
    """Each image of more pixels whose labels have regions gives way to a sample for each of them."""
    return replace(dataset, samples=[part for sample in dataset.samples for part in _parts(sample, least_pixels)])


def _parts(sample: Sample, least_pixels: int) -> list[Sample]:
    mask = sample.mask
    if sample.field or not (sample.image and mask and (read := OUTLINE_READERS.get(mask.suffix.lower()))):
        return [sample]
    with suppress(UserError), reading(mask):  # the survey names every fault
        size = open_source(sample.image).levels[0]
        if math.prod(size) > least_pixels and not (mask.suffix.lower() == ".json" and coco_images(mask)):
            patient = sample.patient or sample.name
            return [
                replace(sample, name=f"{sample.name} ({number})", patient=patient, field=field)
                for number, field in enumerate(fields_of(read(mask), size), 1)
            ] or [sample]
    return [sample]


def raster_in(sample: Sample, whole: Raster) -> Raster:
    return whole.part(sample.field.window) if sample.field else whole


def labels_of(sample: Sample, size: tuple[int, int], read_labels: LabelReader) -> np.ndarray:
    assert sample.mask
    if not sample.field:
        return read_labels(sample.mask, size, sample.known_as)
    with reading(sample.mask):
        labels = numbered(sample.field.drawn())
        check_plausible(labels)
    return labels
