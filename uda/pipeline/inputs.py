"""A run's data: found, checked, measured and hashed before anything trains."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
from fvcore.common.config import CfgNode

from uda.config.effects import aligns_features
from uda.console import say
from uda.data.domains import LabelledImages, Reading, load_unlabelled
from uda.data.patches import Crops, Patch
from uda.data.recolouring import Palette, palettes_of
from uda.datasets.checks import Inventory, inventory
from uda.datasets.fields import in_fields
from uda.datasets.named import find_dataset
from uda.datasets.samples import Dataset, ImageSet
from uda.errors import UserError, raise_problems
from uda.evaluation.omissions import omissions
from uda.imaging.calibration import Calibration, Given
from uda.imaging.images import LARGEST_UNSTREAMED_PIXELS
from uda.imaging.stain_kind import IN_WORDS, USUALLY
from uda.imaging.stains import KINDS, modality_for
from uda.loading import load_predictor
from uda.objects.annotations.geojson import read_points
from uda.provenance.digests import file_digest, fingerprint
from uda.segment.card import SHIPPED_NAME
from uda.segment.instances import InstancePredictor
from uda.segment.scale import GOOD_SIZES, USUAL_DIAMETER, scale_by_nuclei, zoom_for_pixel_size
from uda.synthesis.builtin import find_synthesizer
from uda.tasks import Task
from uda.trained.kinds import kind_of
from uda.trained.model_file import weights_path

# Cultured nuclei spread far wider than sectioned ones, so true scale may move their size only this far.
PHYSICAL_DIAMETER_RANGE = (0.7, 1.15)
JUDGED = ("SOURCE_MODALITY", "TARGET_MODALITY", "TARGET_ZOOM")
LARGEST_GUESS = 2.0  # of one zoom for a whole target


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
    dotted_files: Dataset | None = None
    zooms: list[float] = field(default_factory=list)
    found: dict = field(default_factory=dict)  # about the target, for the report

    @property
    def task(self) -> Task:
        return kind_of(self.cfg).task

    def crops(self, images: Sequence[Patch], scales: Sequence[float] = (1, 1), stretch: float = 1.0) -> Crops:
        return Crops(images, scales, stretch, whole=self.task.whole_images)

    def reading(self, role: str, zoom: float) -> Reading:
        cfg, data = self.cfg, self.cfg.DATA
        square = cfg.INPUT.SIZE if self.task.whole_images else None
        stain = data.STAIN if role == "target" and data.STAIN != "any" else "auto"
        modality = USUALLY * (role in self.guessed_modalities) + data[f"{role.upper()}_MODALITY"]
        given = replace(_given(cfg, modality), stain=stain)
        reading = Reading(given, cfg.INPUT.INVERT_FLUORESCENCE, zoom, self.usual_pixel_sizes[role], square)
        if not sizes_each_image(cfg):
            return reading
        if role == "source" and cfg.INPUT.SOURCE_DIAMETER:
            return replace(reading, diameter=cfg.INPUT.SOURCE_DIAMETER)
        given = replace(given, pixel_size=data[f"{role.upper()}_PIXEL_SIZE"] or None)
        return replace(reading, given=given, zoom_of=self._zoom_of)

    def _zoom_of(self, calibration: Calibration) -> float:
        stated = zoom_for_pixel_size(calibration.pixel_size) if calibration.pixel_size else 1.0
        self.zooms.append(scale_by_nuclei(calibration, self.cfg.TEST.DIAMETER, stated).zoom)
        return self.zooms[-1]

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
        zooms, stains = self.zooms or [data.TARGET_ZOOM], Counter(patch.stains.kind for patch in patches)
        self.found = {"zooms": [round(extreme(zooms), 2) for extreme in (min, max)], "stains": dict(stains)}
        if not self.task.whole_images:
            sizes = " to ".join(dict.fromkeys(f"{extreme(zooms):.0%}" for extreme in (min, max)))
            kinds = " and ".join(IN_WORDS[kind] for kind in stains)
            say(f"The target was taken for {kinds}. The model sees its images at {sizes} of their width")
        return patches


def _given(cfg: CfgNode, modality: str) -> Given:
    return Given(modality=modality, channel=cfg.DATA.CHANNEL or None, is_balanced=not kind_of(cfg).task.whole_images)


def sizes_each_image(cfg: CfgNode) -> bool:
    """Otherwise one zoom serves a whole dataset."""
    return bool(cfg.TEST.DIAMETER and not cfg.DATA.TARGET_ZOOM)


def needs_target(cfg: CfgNode) -> bool:
    return bool(cfg.SYNTHESIS.NAME or aligns_features(cfg) or cfg.TEACHER.ROUNDS)


def prepare(cfg: CfgNode, manifest: dict | None = None) -> tuple[TrainingData, Dataset | None]:
    """The training data and the test set. Settings left to the files are filled in, in a copy of `cfg`.

    What a run's `manifest` says was found from the same files still holds, though this release might judge otherwise.
    """
    cfg = cfg.clone()
    data = cfg.DATA
    data.TARGET = data.TARGET or data.LABELLED
    if not data.SOURCE and find_synthesizer(cfg.SYNTHESIS.NAME).needs_source:
        raise UserError("This recipe learns from labelled images. Give them with --source DIR.")
    if needs_target(cfg) and not data.TARGET:
        raise UserError("This recipe adapts to unlabelled images. Give them with --target DIR.")
    if data.STAIN in KINDS:
        data.TARGET_MODALITY = modality_for(data.STAIN)
    guessed = {role for role in ("source", "target") if data[f"{role.upper()}_MODALITY"] == "auto"}
    datasets, inventories = _check(cfg)
    digests = {role: found.digest for role, found in inventories.items()}
    before = manifest["data_hashes"] if manifest else {}
    if manifest and all(before.get(role) == digests.get(role) for role in ("source", "target")):
        data.update({key: manifest["config"]["DATA"][key] for key in JUDGED})
    if (
        digests.get("labelled") not in (None, before.get("labelled"))
        and data.CHECK_LABELLED
        and not kind_of(cfg).task.whole_images
    ):
        given = replace(_given(cfg, data.TARGET_MODALITY), pixel_size=data.TARGET_PIXEL_SIZE or None)
        shipped = cast(InstancePredictor, load_predictor(SHIPPED_NAME))
        raise_problems("--labelled would do harm", omissions(datasets["labelled"].samples, shipped, given))
    test = datasets.get("test")
    if test and data.TARGET_PIXEL_SIZE:
        test = replace(test, pixel_size=test.pixel_size or data.TARGET_PIXEL_SIZE)
    for role in ("SOURCE", "TARGET") if data.SOURCE else ("TARGET",):
        name = role.lower() if role.lower() in datasets else "source"
        if data[f"{role}_MODALITY"] == "auto":
            data[f"{role}_MODALITY"] = inventories[name].modality
        stated = datasets[name].pixel_size or (not sizes_each_image(cfg) and inventories[name].pixel_size) or 0.0
        data[f"{role}_PIXEL_SIZE"] = data[f"{role}_PIXEL_SIZE"] or (
            stated if name == role.lower() else data.SOURCE_PIXEL_SIZE
        )
    target = datasets["target"].unlabelled() if "target" in datasets else None
    if not sizes_each_image(cfg):
        data.TARGET_ZOOM = data.TARGET_ZOOM or _target_zoom(cfg, inventories.get("target"))
    if cfg.MODEL.INIT:
        # A later release may ship a better model, and a run must still resume then.
        is_shipped = cfg.MODEL.INIT == SHIPPED_NAME
        digests["init"] = SHIPPED_NAME if is_shipped else file_digest(weights_path(cfg.MODEL.INIT)).hex()
    source_zoom = _source_zoom(cfg, inventories["source"]) if data.SOURCE and not sizes_each_image(cfg) else 1.0
    usual = {role: found.pixel_size for role, found in inventories.items()}
    source, labelled = datasets.get("source"), datasets.get("labelled")
    dotted = find_dataset(data.DOTTED, Path(data.ROOT) if data.ROOT else None) if data.DOTTED else None
    if dotted:
        raise_problems(f"{data.DOTTED} cannot serve as DATA.DOTTED", dotted.problems)
        digests["dotted"] = fingerprint([read_points(each.mask).tolist() for each in dotted.samples if each.mask])
    return TrainingData(cfg, source, source_zoom, target, digests, usual, guessed, labelled, dotted), test


def _check(cfg: CfgNode) -> tuple[dict[str, Dataset], dict[str, Inventory]]:
    datasets, inventories, problems = {}, {}, []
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
        if labelled and not kind_of(cfg).task.whole_images:
            # Scores are by image, so a test image is taken apart only if it must be.
            datasets[role] = in_fields(datasets[role], LARGEST_UNSTREAMED_PIXELS if role == "test" else 0)
        modality = cfg.DATA.SOURCE_MODALITY if role == "source" else cfg.DATA.TARGET_MODALITY
        read_labels = kind_of(cfg).task.read_labels if labelled else None
        found = inventories[role] = inventory(datasets[role], read_labels, _given(cfg, modality))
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
        say(f"{role.capitalize()}: {dataset.name}, {images} images{regions}, {inventories[role].modality}")
        stated = len(inventories[role].pixel_sizes)
        is_given = (
            role in ("labelled", "test")
            or sizes_each_image(cfg)
            or cfg.DATA[f"{role.upper()}_PIXEL_SIZE"]
            or dataset.pixel_size
        )
        if not is_given and not kind_of(cfg).task.whole_images and 0 < stated < len(dataset.samples):
            raise_problems(
                f"{stated} images of {dataset.name} state a pixel size, but these do not. Save them as TIFFs that do, "
                f"or give --{role}-pixel-size if all are at one magnification",
                list(map(str, inventories[role].without_pixel_size)),
            )
    return datasets, inventories


def _target_zoom(cfg: CfgNode, target: Inventory | None) -> float:
    data = cfg.DATA
    if kind_of(cfg).task.whole_images:
        return 1.0
    if data.TARGET_PIXEL_SIZE:
        return float(np.clip(zoom_for_pixel_size(data.TARGET_PIXEL_SIZE), 0.25, 4))
    width = float(np.median(target.estimated_diameters)) if target and target.estimated_diameters else USUAL_DIAMETER
    if width >= GOOD_SIZES[0] * USUAL_DIAMETER:
        return 1.0
    zoom = round(min(LARGEST_GUESS, USUAL_DIAMETER / width), 1)
    say(f"The target states no pixel size and its nuclei look small ({width:.0f} px), so it is enlarged {zoom}×.")
    return zoom


def _source_zoom(cfg: CfgNode, source: Inventory) -> float:
    data, wanted = cfg.DATA, cfg.INPUT.SOURCE_DIAMETER
    known = data.SOURCE_PIXEL_SIZE and data.TARGET_PIXEL_SIZE
    zoom = data.TARGET_ZOOM * (data.SOURCE_PIXEL_SIZE / data.TARGET_PIXEL_SIZE if known else 1)
    if wanted and not kind_of(cfg).task.whole_images:
        diameter = np.median(source.diameters)
        zoom = wanted / diameter * (np.clip(diameter * zoom / wanted, *PHYSICAL_DIAMETER_RANGE) if known else 1)
    return 1.0 if abs(zoom - 1) < 0.05 else float(min(zoom, 4))
