"""The last stage: the saved model scored on the test set. Nothing here flows back into training."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from uda.datasets.fields import labels_of, raster_in
from uda.datasets.samples import Dataset, Sample
from uda.engine.processes import on_first, shared_map
from uda.evaluation.summary import Scored, summarize
from uda.imaging.images import write_picture
from uda.imaging.rasters import Raster, open_raster
from uda.objects.labels import read_labels, write_labels
from uda.objects.masks import IGNORE, objects_in
from uda.report.mistakes import marked
from uda.segment.predictor import Predictor
from uda.tasks import Task

LARGEST_PICTURE = 1024


def score_test_set(predictor: Predictor, task: Task, test: Dataset, folder: Path) -> dict:
    """Write the predictions and pictures of the best and the worst into `folder`, and return the scores."""

    opened = lru_cache(1)(open_raster)  # an image's fields come one after another

    def open_image(sample: Sample) -> Raster:
        assert sample.image
        return raster_in(sample, opened(sample.image, replace(predictor.given, pixel_size=test.pixel_size)))

    def score(sample: Sample) -> Scored:
        raster = open_image(sample)
        labels, prediction = task.predict(predictor, raster)
        write_labels(folder / f"{sample.name}.tif", labels)
        truth = labels_of(sample, raster.shape, task.read_labels)
        return Scored(task.score(truth, prediction, predictor.card.mask_threshold), task.gains(truth, prediction))

    def draw(sample: Sample, name: str) -> None:
        raster, part = open_image(sample), np.s_[:LARGEST_PICTURE, :LARGEST_PICTURE]
        truth = labels_of(sample, raster.shape, task.read_labels)
        truth = np.where(truth == IGNORE, IGNORE, objects_in(truth.clip(0)))
        pred = read_labels(folder / f"{sample.name}.tif")
        picture = raster.picture((0, 0, *truth[part].shape))
        write_picture(folder / "pictures" / f"{name}.png", marked(picture, truth[part], pred[part]))

    scores = shared_map(score, test.samples, "Scoring")
    ranking = np.argsort([next(iter(row.scores.values())) for row in scores], kind="stable")
    extremes = {"best": test.samples[ranking[-1]], "worst": test.samples[ranking[0]]}
    for name, sample in extremes.items():
        on_first(partial(draw, sample, name))
    return (
        summarize(test.samples, scores)
        | {"dataset": Path(test.name).name}
        | {name: sample.name for name, sample in extremes.items()}
    )
