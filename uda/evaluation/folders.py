"""Scoring a folder of predictions against a dataset."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from uda.console import track
from uda.datasets.layouts import IMAGE_FOLDERS, MASK_FOLDERS
from uda.datasets.named import find_dataset, is_named
from uda.datasets.pairing import MASK_ENDING, list_masks, masks_by_name, stem_of
from uda.datasets.samples import Sample
from uda.errors import UserError, raise_problems
from uda.evaluation.instances import instance_scores
from uda.evaluation.semantic import semantic_scores
from uda.evaluation.summary import summarize
from uda.io.images import IMAGE_SUFFIXES, read_stored
from uda.io.labels import LABEL_SUFFIXES, OUTLINE_SUFFIXES, read_foreground, read_labels
from uda.io.listing import find_folder, list_files, list_folders


def evaluate_files(truth: str, pred: Path, semantic: bool = False, data_root: Path | None = None) -> dict:
    """Every true mask needs a prediction: a mean over fewer images would flatter."""
    samples = _true_samples(truth, data_root)
    if not pred.exists():
        raise UserError(f"{pred} does not exist. Give the folder that `uda predict` wrote.")
    predictions = _predictions(samples, pred)
    scores, problems = [], []
    for sample, prediction in track(list(zip(samples, predictions, strict=True)), "Scoring"):
        try:
            scores.append(_score(sample, prediction, semantic))
        except UserError as error:
            problems.append(f"{sample.name}: {error}")
    raise_problems("These images cannot be scored", problems)
    return summarize(samples, scores)


def _true_samples(truth: str, data_root: Path | None) -> list[Sample]:
    path = Path(truth)
    if not is_named(truth) and path.exists():
        folder = (find_folder(path, *MASK_FOLDERS) or path) if path.is_dir() else None
        masks = [path] if folder is None else list_files(path, LABEL_SUFFIXES) if folder == path else list_masks(folder)
        stems = {stem_of(mask) for mask in masks}
        beside_images = len(stems) < len(masks) or any(MASK_ENDING.sub("", s) in stems - {s} for s in stems)
        if masks and not beside_images and not (folder and find_folder(path, *IMAGE_FOLDERS)):
            return [Sample(name, None, paths[0]) for name, paths in masks_by_name(masks, ()).items()]
    dataset = find_dataset(truth, data_root, "test")
    raise_problems(f"{truth} cannot serve as the truth", dataset.problems)
    return dataset.samples


def _predictions(samples: list[Sample], pred: Path) -> list[Path]:
    if pred.is_file():
        if len(samples) > 1 and pred.suffix.lower() != ".json":
            raise UserError(f"{pred} is one file, but the truth has {len(samples)} images. Give a folder.")
        return [pred] * len(samples)
    pred = find_folder(pred, "masks") or pred
    # A true mask named a_mask answers to a prediction named a.
    names = {sample.name: (sample.name, MASK_ENDING.sub("", sample.name)) for sample in samples}
    known = {Path(alias).name for aliases in names.values() for alias in aliases}
    found = masks_by_name(list_masks(pred), known)
    for folder in list_folders(pred):
        found |= {f"{folder.name}/{name}": paths for name, paths in masks_by_name(list_masks(folder), known).items()}
    predictions, problems = [], []
    for name, aliases in names.items():
        candidates = next((found[alias] for alias in aliases if alias in found), [])
        # `uda predict` may have written outlines beside the label image.
        candidates = [path for path in candidates if path.suffix.lower() not in OUTLINE_SUFFIXES] or candidates[:1]
        if len(candidates) != 1:
            problems.append(f"{name} has {'several: ' + ', '.join(map(str, candidates)) if candidates else 'none'}.")
        predictions += candidates
    raise_problems(f"{pred} must hold one prediction for each image", problems)
    return predictions


def _score(sample: Sample, prediction: Path, semantic: bool) -> dict[str, float]:
    assert sample.mask
    size = None
    if sample.mask.suffix.lower() in OUTLINE_SUFFIXES:
        sized = sample.image or (prediction if prediction.suffix.lower() in IMAGE_SUFFIXES else None)
        size = read_stored(sized).pixels.shape[:2] if sized else None
    if semantic:
        truth = read_foreground(sample.mask, size, sample.name)
        return semantic_scores(truth, _read_probability(replace(sample, mask=prediction), truth.shape))
    truth = read_labels(sample.mask, size, sample.name)
    return instance_scores(truth, read_labels(prediction, truth.shape, sample.name))


def _read_probability(prediction: Sample, size: tuple[int, int]) -> np.ndarray:
    assert prediction.mask
    if prediction.mask.suffix.lower() in IMAGE_SUFFIXES - {".jpg", ".jpeg"}:
        values = read_stored(prediction.mask, palette_as_ids=True).pixels.max(axis=2)
        if values.dtype.kind == "f" and values.max() <= 1:
            return values
        if values.dtype == np.uint8 and values.max() > 245:
            return values / 255
    return read_foreground(prediction.mask, size, prediction.name)
