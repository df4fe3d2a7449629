"""Labels that leave most nuclei out, as when QuPath exports no detections. They would unteach a model."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from uda.datasets.fields import labels_of, raster_in
from uda.datasets.samples import Sample
from uda.imaging.calibration import Given
from uda.imaging.rasters import open_raster
from uda.objects.labels import read_labels
from uda.segment.instances import InstancePredictor

SURE_SCORE, FEWEST = 0.75, 10


def omissions(samples: Iterable[Sample], predictor: InstancePredictor, given: Given) -> list[str]:
    """A problem for each sample in which most of the nuclei that the model is sure of lie on labelled background."""
    opened, problems = lru_cache(1)(open_raster), []
    for sample in samples:
        assert sample.image
        raster = raster_in(sample, opened(sample.image, given))
        labels, mosaic = labels_of(sample, raster.shape, read_labels), predictor.find_nuclei(raster)
        found = mosaic.whole()
        under = labels[tuple(each.astype(int) for each in found.centre)][found.score > SURE_SCORE]
        left_out, outlined = int(np.sum(under == 0)), int(np.sum(under > 0))
        if left_out >= FEWEST and left_out > outlined:
            problems.append(
                f"{sample.name}: {left_out} of about {left_out + outlined} nuclei are not outlined in "
                f"{sample.mask}. Outline every nucleus in a region, and export the detections with the annotations. "
                "If they are no nuclei, train with DATA.CHECK_LABELLED False."
            )
    return problems
