"""Scoring a folder of predictions against a dataset."""

from pathlib import Path

import pandas as pd

from uda.batch.class_scoring import (
    DOTS_PIXEL_SIZE,
    OUTLINES_PIXEL_SIZE,
    centres_in,
    check_all_found,
    has_classes,
    has_only_points,
    marked_predictions,
    match_marks,
    true_marks,
)
from uda.batch.label_files import label_files
from uda.console import say, track
from uda.cores import ordered_map
from uda.datasets.layouts import IMAGE_FOLDERS, MASK_FOLDERS
from uda.datasets.named import find_dataset, is_named
from uda.datasets.pairing import MASK_ENDING, list_masks, masks_by_name, stem_of
from uda.datasets.samples import Dataset, Sample
from uda.errors import UserError, raise_problems
from uda.evaluation.instances import scores_of_runs
from uda.evaluation.summary import Scored, summarize
from uda.imaging.readers import IMAGE_SUFFIXES, open_source
from uda.io.listing import find_folder, list_files, list_folders
from uda.objects.annotations.coco import coco_images, find_image
from uda.objects.label_stacks import LabelPlanes, is_label_stack
from uda.objects.labels import LABEL_SUFFIXES, OUTLINE_SUFFIXES
from uda.provenance.records import RECORDS
from uda.tasks.base import Task


def evaluate_files(
    truth: str, pred: Path, task: Task, data_root: Path | None = None, within: float | None = None
) -> dict:
    """Every true mask needs a prediction: a mean over fewer images would flatter."""
    dataset = _truth(truth, data_root)
    if not pred.exists():
        raise UserError(f"{pred} does not exist. Give the folder that `uda predict` wrote.")
    samples = dataset.samples
    are_dots = task.name == "instance" and any(has_only_points(each.mask) for each in samples if each.mask)
    if not are_dots:
        scores = summarize(samples, _outline_scores(samples, _predictions(samples, pred), task))
        if task.name != "instance" or not has_classes(samples, pred):
            return scores
    found = marked_predictions(samples, pred)
    if are_dots and not any(found):
        found = list(map(centres_in, _predictions(samples, pred), samples))
    size = dataset.pixel_size or (DOTS_PIXEL_SIZE if are_dots else OUTLINES_PIXEL_SIZE)
    matches = match_marks(samples, true_marks(samples), check_all_found(samples, found, pred), size, within)
    if are_dots:
        scores = summarize(samples, [Scored(each, {}) for each in matches.by_image])
    return scores | {"pooled": matches.pooled}


def _outline_scores(samples: list[Sample], predictions: list[Path], task: Task) -> list[Scored]:
    def attempt(pair: tuple[Sample, Path]) -> Scored | str:
        try:
            return _score(*pair, task)
        except UserError as error:
            return f"{pair[0].name}: {error}"

    pairs = list(zip(samples, predictions, strict=True))
    outcomes = [outcome for _, outcome in zip(track(pairs, "Scoring"), ordered_map(attempt, pairs), strict=True)]
    raise_problems("These images cannot be scored", [outcome for outcome in outcomes if isinstance(outcome, str)])
    return [outcome for outcome in outcomes if isinstance(outcome, Scored)]


def _truth(truth: str, data_root: Path | None) -> Dataset:
    path = Path(truth)
    if not is_named(truth) and path.exists():
        folder = (find_folder(path, *MASK_FOLDERS) or path) if path.is_dir() else None
        masks = [path] if folder is None else list_files(path, LABEL_SUFFIXES) if folder == path else list_masks(folder)
        stems = {stem_of(mask) for mask in masks}
        beside_images = len(stems) < len(masks) or any(MASK_ENDING.sub("", s) in stems - {s} for s in stems)
        if masks and not beside_images and not (folder and find_folder(path, *IMAGE_FOLDERS)):
            nested = (
                [part for part in list_folders(path) if folder == path and list_files(part, LABEL_SUFFIXES)]
                if folder
                else []
            )
            if nested and not (path / RECORDS).exists():
                say(f"Left out of {truth}, as lying in subfolders: {', '.join(map(str, nested))}")
            return Dataset(truth, [Sample(name, None, paths[0]) for name, paths in masks_by_name(masks, ()).items()])
    dataset = find_dataset(truth, data_root, "test")
    raise_problems(f"{truth} cannot serve as the truth", dataset.problems)
    return dataset


def _predictions(samples: list[Sample], pred: Path) -> list[Path]:
    if pred.is_file():
        if len(samples) > 1:
            if pred.suffix.lower() != ".json" or not coco_images(pred):
                raise UserError(f"{pred} is one file, but the truth has {len(samples)} images. Give a folder.")
            absent = [sample.name for sample in samples if not find_image(pred, sample.known_as)]
            raise_problems(f"{pred} lacks these images", absent)
        return [pred] * len(samples)
    predictions, problems, found = [], [], label_files([sample.name for sample in samples], pred)
    for name, candidates in found.items():
        if len(candidates) != 1:
            problems.append(f"{name} has {'several: ' + ', '.join(map(str, candidates)) if candidates else 'none'}.")
        predictions += candidates
    raise_problems(f"{pred} must hold one prediction for each image", problems)
    return predictions


def _score(sample: Sample, prediction: Path, task: Task) -> Scored:
    assert sample.mask
    if task.name == "instance" and (is_label_stack(sample.mask) or is_label_stack(prediction)):
        return _score_stacks(LabelPlanes(sample.mask), LabelPlanes(prediction))
    size = None
    if sample.mask.suffix.lower() in OUTLINE_SUFFIXES or sample.mask.is_dir():
        sized = sample.image or (prediction if prediction.suffix.lower() in IMAGE_SUFFIXES else None)
        size = open_source(sized).levels[0] if sized else None
    truth = task.read_labels(sample.mask, size, sample.known_as)
    found = task.read_prediction(prediction, truth.shape, sample.known_as)
    return Scored(task.score(truth, found), task.gains(truth, found))


def _score_stacks(truth: LabelPlanes, found: LabelPlanes) -> Scored:
    """Each frame in 3D, and then their mean."""
    found.check(truth.count, truth.shape, str(truth.path))
    depth = truth.count // max(truth.source.frames, found.source.frames)
    frames = [
        scores_of_runs(truth.volume(first, depth), found.volume(first, depth)) for first in range(0, truth.count, depth)
    ]
    return Scored(pd.DataFrame(frames).mean().to_dict(), {})
