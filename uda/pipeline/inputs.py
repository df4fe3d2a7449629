"""A run's data: found, checked, measured and hashed before anything trains."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import numpy as np
from fvcore.common.config import CfgNode

from uda.appearance import STAINS, modality_for
from uda.config.effects import aligns_features, task_of
from uda.console import say
from uda.data.loading import LabelledImages, Reading, load_unlabelled
from uda.data.patches import Patch
from uda.data.recolouring import Palette, palettes_of
from uda.data.scale import nuclear_width
from uda.datasets.checks import Survey, survey
from uda.datasets.fields import in_fields
from uda.datasets.named import PIXEL_SIZE_AT_40X, find_dataset
from uda.datasets.samples import Dataset, ImageSet
from uda.errors import UserError, raise_problems
from uda.inference.card import SHIPPED_NAME
from uda.inference.instances import InstancePredictor
from uda.io.digests import file_digest
from uda.io.images import LARGEST_UNSTREAMED_PIXELS
from uda.io.intensity import USUALLY
from uda.io.rasters import Raster
from uda.loading import load_predictor
from uda.synthesis.builtin import find_synthesizer
from uda.tasks import Task
from uda.trained.model_file import weights_path

# Cultured nuclei spread far wider than sectioned ones, so true scale may move their size only this far.
PHYSICAL_DIAMETER_RANGE = (0.7, 1.15)
# `nuclear_width` gives 16 to 18 px on TNBC and Kumar, and 10 to 11 px on the same images at half size.
WIDTH_AT_40X, LEAST_WIDTH_AT_40X = 17, 12


@dataclass
class TrainingData:
    """All that training may see. The target is images alone, but for the labels that the user gives as such."""

    cfg: CfgNode
    source_files: Dataset | None
    source_zoom: float
    target_files: ImageSet | None
    digests: dict[str, str]
    usual_pixel_sizes: dict[str, float | None]  # what most files of each role state; the others are rescaled to it
    guessed_modalities: set[str]  # the roles whose modality is only that of most of their files
    labelled_files: Dataset | None = None  # only those given with --labelled
    zooms: list[float] = field(default_factory=list)
    found: dict = field(default_factory=dict)  # about the target, for the report

    @property
    def task(self) -> Task:
        return task_of(self.cfg)

    def reading(self, role: str, zoom: float) -> Reading:
        cfg, data = self.cfg, self.cfg.DATA
        square = cfg.INPUT.SIZE if self.task.whole_images else None
        stain = data.STAIN if role == "target" and data.STAIN != "any" else "auto"
        modality = USUALLY * (role in self.guessed_modalities) + data[f"{role.upper()}_MODALITY"]
        invert, usual = cfg.INPUT.INVERT_FLUORESCENCE, self.usual_pixel_sizes[role]
        reading = Reading(modality, data.CHANNEL or None, invert, zoom, usual, square, stain)
        if not sizes_each_image(cfg):
            return reading
        if role == "source" and cfg.INPUT.SOURCE_DIAMETER:
            return replace(reading, diameter=cfg.INPUT.SOURCE_DIAMETER)
        return replace(reading, zoom_of=partial(self._zoom_of, role))

    def _zoom_of(self, role: str, raster: Raster) -> float:
        raster.pixel_size = self.cfg.DATA[f"{role.upper()}_PIXEL_SIZE"] or raster.pixel_size
        if raster.pixel_size and not raster.fluorescent:
            zoom = raster.pixel_size / PIXEL_SIZE_AT_40X
        else:
            zoom = self._sizer.scale_of(raster).zoom
        self.zooms.append(1.0 if 0.8 < zoom < 1.25 else float(np.clip(zoom, 1 / 8, 8)))
        return self.zooms[-1]

    @cached_property
    def _sizer(self) -> InstancePredictor:
        return cast(InstancePredictor, load_predictor(SHIPPED_NAME, "cpu"))

    @cached_property
    def source(self) -> Sequence[Patch]:
        if self.source_files is None:
            return []
        return LabelledImages(self.source_files, self.reading("source", self.source_zoom), self.task.read_labels)

    @cached_property
    def labelled(self) -> list[Patch]:
        if self.labelled_files is None:
            return []
        reading = self.reading("target", self.cfg.DATA.TARGET_ZOOM)
        return list(LabelledImages(self.labelled_files, reading, self.task.read_labels))

    @cached_property
    def palettes(self) -> list[Palette]:
        return palettes_of(self.target) if self.cfg.INPUT.RECOLOURING and self.target else []

    @cached_property
    def target(self) -> list[Patch]:
        if self.target_files is None:
            return []
        data = self.cfg.DATA
        # A trial run of a few steps could not use a large target anyway.
        most_pixels = int(data.TARGET_MEGAPIXELS * min(1.0, 5 * self.cfg.SCHEDULE) * 1e6)
        self.zooms.clear()
        patches = load_unlabelled(self.target_files, self.reading("target", data.TARGET_ZOOM), most_pixels)
        zooms, stains = self.zooms or [data.TARGET_ZOOM], Counter(patch.appearance.stain for patch in patches)
        self.found = {"zooms": [round(extreme(zooms), 2) for extreme in (min, max)], "stains": dict(stains)}
        if not self.task.whole_images:
            seen = " to ".join(dict.fromkeys(f"{extreme(zooms):.2g}×" for extreme in (min, max)))
            say(f"The target looks like {', '.join(stains)}, and is seen at {seen}")
        return patches


def sizes_each_image(cfg: CfgNode) -> bool:
    """Otherwise one zoom serves a whole dataset."""
    return bool(cfg.TEST.DIAMETER and not cfg.DATA.TARGET_ZOOM)


def needs_target(cfg: CfgNode) -> bool:
    return bool(cfg.SYNTHESIS.NAME or aligns_features(cfg) or cfg.TEACHER.ROUNDS)


def prepare(cfg: CfgNode) -> tuple[TrainingData, Dataset | None]:
    """The training data and the test set. Settings left to the files are filled in, in a copy of `cfg`."""
    cfg = cfg.clone()
    data = cfg.DATA
    data.TARGET = data.TARGET or data.LABELLED
    if not data.SOURCE and find_synthesizer(cfg.SYNTHESIS.NAME).needs_source:
        raise UserError("This recipe learns from labelled images. Give them with --source DIR.")
    if needs_target(cfg) and not data.TARGET:
        raise UserError("This recipe adapts to unlabelled images. Give them with --target DIR.")
    if data.STAIN in STAINS:
        data.TARGET_MODALITY = modality_for(data.STAIN)
    guessed = {role for role in ("source", "target") if data[f"{role.upper()}_MODALITY"] == "auto"}
    datasets, surveys = _check(cfg)
    test = datasets.get("test")
    if test and data.TARGET_PIXEL_SIZE:
        test = replace(test, pixel_size=test.pixel_size or data.TARGET_PIXEL_SIZE)
    for role in ("SOURCE", "TARGET") if data.SOURCE else ("TARGET",):
        name = role.lower() if role.lower() in datasets else "source"
        if data[f"{role}_MODALITY"] == "auto":
            data[f"{role}_MODALITY"] = surveys[name].modality
        stated = datasets[name].pixel_size or (not sizes_each_image(cfg) and surveys[name].pixel_size) or 0.0
        data[f"{role}_PIXEL_SIZE"] = data[f"{role}_PIXEL_SIZE"] or (
            stated if name == role.lower() else data.SOURCE_PIXEL_SIZE
        )
    target = datasets["target"].unlabelled() if "target" in datasets else None
    if not sizes_each_image(cfg):
        data.TARGET_ZOOM = data.TARGET_ZOOM or _target_zoom(cfg, target)
    digests = {role: found.digest for role, found in surveys.items()}
    if cfg.MODEL.INIT:
        # A later release may ship a better model, and a run must still resume then.
        is_shipped = cfg.MODEL.INIT == SHIPPED_NAME
        digests["init"] = SHIPPED_NAME if is_shipped else file_digest(weights_path(cfg.MODEL.INIT)).hex()
    source_zoom = _source_zoom(cfg, surveys["source"]) if data.SOURCE and not sizes_each_image(cfg) else 1.0
    usual = {role: found.pixel_size for role, found in surveys.items()}
    source, labelled = datasets.get("source"), datasets.get("labelled")
    return TrainingData(cfg, source, source_zoom, target, digests, usual, guessed, labelled), test


def _check(cfg: CfgNode) -> tuple[dict[str, Dataset], dict[str, Survey]]:
    datasets, surveys, problems = {}, {}, []
    root = Path(cfg.DATA.ROOT) if cfg.DATA.ROOT else None
    for role, split in (("source", "train"), ("target", "train"), ("labelled", "train"), ("test", "test")):
        if not cfg.DATA[role.upper()]:
            continue
        labelled = role != "target"
        try:
            datasets[role] = find_dataset(cfg.DATA[role.upper()], root, split, with_masks=labelled)
        except UserError as error:
            problems.append(f"--{role}: {error}")
            continue
        if labelled and not task_of(cfg).whole_images:
            # Scores are by image, so a test image is taken apart only if it must be.
            datasets[role] = in_fields(datasets[role], LARGEST_UNSTREAMED_PIXELS if role == "test" else 0)
        modality = cfg.DATA.SOURCE_MODALITY if role == "source" else cfg.DATA.TARGET_MODALITY
        read_labels = task_of(cfg).read_labels if labelled else None
        found = surveys[role] = survey(datasets[role], read_labels, cfg.DATA.CHANNEL or None, modality)
        problems += found.problems
        if role == "source" and not found.problems and not len(found.diameters):
            problems.append(f"The masks of {cfg.DATA.SOURCE} are all empty. Objects must be above 0.")
    raise_problems("The data cannot be used as they are", problems)
    for role, dataset in datasets.items():
        images, fields = (
            len({each.image for each in dataset.samples}),
            sum(bool(each.field) for each in dataset.samples),
        )
        regions = f" with {fields} labelled regions" * bool(fields)
        say(f"{role.capitalize()}: {dataset.name}, {images} images{regions}, {surveys[role].modality}")
        stated = len(surveys[role].pixel_sizes)
        is_given = (
            role in ("labelled", "test")
            or sizes_each_image(cfg)
            or cfg.DATA[f"{role.upper()}_PIXEL_SIZE"]
            or dataset.pixel_size
        )
        if not is_given and not task_of(cfg).whole_images and 0 < stated < len(dataset.samples):
            raise_problems(
                f"{stated} images of {dataset.name} state a pixel size, but these do not. Save them as TIFFs that do, "
                f"or give --{role}-pixel-size if all are at one magnification",
                list(map(str, surveys[role].without_pixel_size)),
            )
    return datasets, surveys


def _target_zoom(cfg: CfgNode, target: ImageSet | None) -> float:
    data = cfg.DATA
    if task_of(cfg).whole_images:
        return 1.0
    if data.TARGET_PIXEL_SIZE:
        zoom = float(np.clip(data.TARGET_PIXEL_SIZE / PIXEL_SIZE_AT_40X, 0.25, 4))
        return 1.0 if 0.8 < zoom < 1.25 else zoom
    if target is None:
        return 1.0
    sample = load_unlabelled(target, Reading(data.TARGET_MODALITY, data.CHANNEL or None, invert=True), 4_000_000)
    width = nuclear_width(image.pixels for image in sample)
    if not 0 < width < LEAST_WIDTH_AT_40X:
        return 1.0
    zoom = round(min(2.0, WIDTH_AT_40X / width), 1)
    say(f"The target states no pixel size and its nuclei look small ({width:.0f} px), so it is enlarged {zoom}×.")
    return zoom


def _source_zoom(cfg: CfgNode, source: Survey) -> float:
    data, wanted = cfg.DATA, cfg.INPUT.SOURCE_DIAMETER
    known = data.SOURCE_PIXEL_SIZE and data.TARGET_PIXEL_SIZE
    zoom = data.TARGET_ZOOM * (data.SOURCE_PIXEL_SIZE / data.TARGET_PIXEL_SIZE if known else 1)
    if wanted and not task_of(cfg).whole_images:
        diameter = np.median(source.diameters)
        zoom = wanted / diameter * (np.clip(diameter * zoom / wanted, *PHYSICAL_DIAMETER_RANGE) if known else 1)
    return 1.0 if abs(zoom - 1) < 0.05 else float(min(zoom, 4))
