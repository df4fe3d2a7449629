"""The whole job: outline the marked images, fit a classifier, try it on held-out ones, and report."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
from torch import Tensor

from uda.batch.marks import Marks, mark_files, read_marks
from uda.classes.batches import predictor_of
from uda.classes.fields import UNMARKED, Field, fields_of
from uda.classes.fitting import MOST_TARGET_PIXELS, Recipe, fit
from uda.classes.network import ClassNetwork
from uda.classes.report import write_class_report
from uda.console import say, track
from uda.cores import ordered_map
from uda.datasets.named import find_dataset
from uda.datasets.samples import Dataset, Sample, evenly_spaced
from uda.errors import UserError, raise_problems
from uda.imaging.stacks import Stack
from uda.imaging.stain_kind import IN_WORDS
from uda.imaging.stains import FLUORESCENCE
from uda.io.atomic import write_bytes
from uda.io.locks import sole_use
from uda.io.reading import reading
from uda.loading import load_predictor
from uda.measure.classifier import (
    CARD_KEY,
    CLASS_WEIGHTS_FILE,
    CLASSES_FILE,
    MOST_CLASSES,
    SHIPPED_CLASSES,
    ClassCard,
    Classifier,
    classes_file,
)
from uda.measure.lens import Lens
from uda.provenance.digests import fingerprint
from uda.results.options import Options
from uda.segment.card import SHIPPED_NAME, WEIGHTS_FILE, model_place
from uda.segment.instances import InstancePredictor
from uda.trained.model_file import read_model, save_weights
from uda.trained.onnx_graph import to_onnx

# As the classifier sees them. Reading and outlining more would take longer than training does.
MOST_PIXELS, MOST_TARGET_IMAGES = 60_000_000, 40
HELD_OUT_EVERY = 5
LAST_STEPS, LAST_RATE = 0.3, 0.5  # of the recipe's, for the part of training that takes in the held-out images


class Images(NamedTuple):
    fields: list[Field]
    stains: list[str]
    signals: list[str]


def train_classes(
    output: Path,
    classes: str | Path,
    *,
    target: str | Path | None = None,
    init: str | Path | None = None,
    data_root: str | Path | None = None,
    source_pixel_size: float | None = None,
    target_pixel_size: float | None = None,
    channel: str | None = None,
    stain: str | None = None,
    seed: int | None = None,
    schedule: float | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """Returns the scores on the held-out images."""
    recipe = Recipe(seed=seed or 0).changed(settings or {})
    if schedule is not None and not 0 < schedule < np.inf:
        raise UserError(f"--schedule is {schedule}, but must be above 0.")
    recipe = replace(recipe, steps=max(2, round(recipe.steps * (schedule or 1))))
    root = Path(data_root) if data_root else None
    if not resume and any((output / name).exists() for name in (CLASSES_FILE, WEIGHTS_FILE, "training", "report.html")):
        raise UserError(f"{output} already holds a run. Go on with it with --resume, or choose another --output.")
    model, weights, known = _start(init or SHIPPED_CLASSES)
    predictor = load_predictor(model, "cpu", stain=stain)
    if not isinstance(predictor, InstancePredictor):
        raise UserError(f"{init} does not outline nuclei. Leave out --init.")
    marked = find_dataset(str(classes), root)
    marks, names = _marks(marked)
    index = {name.casefold(): number for number, name in enumerate(names)}
    source = _read(
        marked, marks, index, predictor, Options.of(channel=channel, pixel_size=source_pixel_size), MOST_PIXELS
    )
    _check_counts(source.fields, names)
    unmarked = Images([], [], source.signals)
    if target:
        images = find_dataset(str(target), root, with_masks=False)
        chosen = {images.samples[each]: Marks() for each in evenly_spaced(len(images.samples), MOST_TARGET_IMAGES)}
        options = Options.of(channel=channel, pixel_size=target_pixel_size)
        unmarked = _read(images, chosen, index, predictor, options, MOST_TARGET_PIXELS)
        if not unmarked.fields or unmarked.signals != source.signals:
            raise UserError(f"{target} must show nuclei, in the channels that {classes} has.")
    stains = sorted({*source.stains, *unmarked.stains})
    card = ClassCard(names=names, stains=stains, signals=source.signals, about=recipe.about)
    network = ClassNetwork.starting_from(weights, len(names), keeps_head=list(known) == names)
    key = _key(recipe, card, weights, [*source.fields, *unmarked.fields])
    with sole_use(output):
        if any(each.name != key for each in output.glob("training/*")) or (output / WEIGHTS_FILE).exists():
            raise UserError(f"{output} holds a run of other marks or settings. Choose another --output.")
        learnt, held_out = _split(source.fields)
        trial, card = fit(network, card, learnt, unmarked.fields, recipe, output / "training" / key / "first")
        trials = list(map(predictor_of(trial, card), held_out))
        last = replace(recipe, steps=max(2, round(LAST_STEPS * recipe.steps)), rate=LAST_RATE * recipe.rate)
        final, card = fit(trial.network, card, source.fields, unmarked.fields, last, output / "training" / key / "last")
        save_weights(output / CLASS_WEIGHTS_FILE, final.network.state_dict(), {CARD_KEY: card.to_json()})
        write_bytes(output / CLASSES_FILE, to_onnx(final.network, card.to_json(), CARD_KEY))
        scores = write_class_report(
            output, Classifier(output / CLASSES_FILE), source.fields, unmarked.fields, held_out, trials
        )
    say(f"Use it with --classes {output}; the report is {output / 'report.html'}")
    return scores


def _start(init: str | Path) -> tuple[str | Path, dict[str, Tensor], Sequence[str]]:
    """The model that outlines the nuclei, the weights to start from, and any classes that they give."""
    if init == SHIPPED_CLASSES or (model_place(init) / CLASS_WEIGHTS_FILE).exists():
        with reading(path := classes_file(init, CLASS_WEIGHTS_FILE)):
            return SHIPPED_NAME, safetensors.torch.load_file(path), Classifier(classes_file(init)).card.names
    weights = read_model(init)[1]
    if "network.stem.0.weight" not in weights:
        raise UserError(f"{init} is no dense model or classifier. Leave out --init.")
    return init, {name.removeprefix("network."): value for name, value in weights.items() if ".head." not in name}, ()


def _marks(dataset: Dataset) -> tuple[dict[Sample, Marks], list[str]]:
    """Of each image that has any; and the classes, each as it is first spelt."""
    marks, problems, spellings = {}, [], dict[str, str]()
    for sample, files in mark_files(dataset.samples).items():
        try:
            found = read_marks(files, sample)
        except UserError as error:
            problems.append(str(error))
            continue
        for name in filter(None, [*found.names, *found.region_names]):
            marks[sample] = found
            spellings.setdefault(name.casefold(), name)
    raise_problems("These marks cannot be read", problems)
    if not 2 <= len(spellings) <= MOST_CLASSES:
        raise UserError(
            f"{dataset.name} must mark from 2 to {MOST_CLASSES} classes, but marks {len(spellings)}. Give each image "
            "a GeoJSON or CSV file of its name, with classified points, detections or regions."
        )
    if left_out := len(dataset.samples) - len(marks):
        say(f"{left_out} of the {len(dataset.samples)} images have no marks, and are left out")
    return marks, [spellings[name] for name in sorted(spellings)]


def _read(
    dataset: Dataset,
    marks: Mapping[Sample, Marks],
    index: Mapping[str, int],
    predictor: InstancePredictor,
    options: Options,
    most_pixels: int,
) -> Images:
    def read(sample: Sample) -> Images:
        assert sample.image
        with reading(sample.image):
            raster = options.open(sample.image, predictor, dataset.pixel_size)
            if isinstance(raster, Stack):
                raise UserError("it is a stack. Mark one plane or a projection.")
            fields = list(fields_of(sample.name, raster, predictor, marks[sample], index, most_pixels // len(marks)))
            return Images(fields, [raster.calibration.stains.kind], Lens(raster).signal_names)

    samples = list(marks)
    parts = [part for _, part in zip(track(samples, "Outlining"), ordered_map(read, samples), strict=True)]
    for sample, part in zip(samples, parts, strict=True):
        if part.signals != parts[0].signals:
            one, other = (
                ", ".join(each.signals) if FLUORESCENCE in each.stains else IN_WORDS[each.stains[0]]
                for each in (part, parts[0])
            )
            raise UserError(
                f"{sample.name} has {one}, but {samples[0].name} has {other}. "
                "Give images of one kind, or --stain if one was misjudged."
            )
    return Images(
        [field for part in parts for field in part.fields], [part.stains[0] for part in parts], parts[0].signals
    )


def _check_counts(fields: Sequence[Field], names: Sequence[str]) -> None:
    classes = np.concatenate([np.empty(0, int), *(field.classes for field in fields)])
    counts = dict(zip(names, np.bincount(classes[classes != UNMARKED], minlength=len(names)).tolist(), strict=True))
    say(f"Marked nuclei: {', '.join(f'{count:,} {name}' for name, count in counts.items())}")
    if empty := [name for name, count in counts.items() if not count]:
        raise UserError(f"No mark of {' or '.join(empty)} lies on a nucleus. Check that the marks are of these images.")


def _split(fields: Sequence[Field]) -> tuple[list[Field], list[Field]]:
    """Every fifth image is held out, or the last fifth of a lone one's marks; but never all of a class."""
    images = list(dict.fromkeys(field.image for field in fields if (field.classes != UNMARKED).any()))
    rows = np.concatenate([field.centres[field.classes != UNMARKED, 1] for field in fields])
    chosen, last_row = images[::-HELD_OUT_EVERY], np.quantile(rows, 1 - 1 / HELD_OUT_EVERY)
    held = [
        np.full(len(field.classes), field.image in chosen) if len(images) > 1 else field.centres[:, 1] > last_row
        for field in fields
    ]
    learnt = np.unique(np.concatenate([field.classes[~out] for field, out in zip(fields, held, strict=True)]))
    held = [out & np.isin(field.classes, learnt[learnt != UNMARKED]) for field, out in zip(fields, held, strict=True)]
    return (
        [field.only(~out) for field, out in zip(fields, held, strict=True)],
        [field.only(out) for field, out in zip(fields, held, strict=True) if out.any()],
    )


def _key(recipe: Recipe, card: ClassCard, weights: Mapping[str, Tensor], fields: Sequence[Field]) -> str:
    digest = hashlib.sha256(weights["stem.0.weight"].numpy().tobytes())
    for field in fields:
        for array in (field.pixels, field.classes, field.signals):
            digest.update(array.tobytes())
    return fingerprint(asdict(recipe), card.to_json(), digest.hexdigest())
