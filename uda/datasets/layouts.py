"""Finding the images and masks under a folder, whoever laid it out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from uda.datasets.pairing import as_text, list_masks, pair, stem_of
from uda.datasets.samples import Dataset
from uda.datasets.sorting import sort_out
from uda.io.listing import entries, find_folder, is_folder
from uda.objects.annotations.coco import coco_images
from uda.provenance.records import written_into

IMAGE_FOLDERS = ("images", "image", "tissue images", "raw")
MASK_FOLDERS = ("masks", "mask", "labels", "annotations")


def read_folder(folder: Path, with_masks: bool = True) -> Dataset:
    """Every image at any depth. Beside the `images/` of a dataset, other images are named as left out.

    If any two share a name, each name is prefixed with its folders.
    """
    dataset = _Walk(with_masks).read(folder)
    samples = dataset.samples
    if len({sample.name.casefold() for sample in samples}) < len(samples):
        samples = [replace(sample, name="/".join([*sample.folders, sample.name])) for sample in samples]
    return replace(dataset, name=str(folder), samples=samples)


@dataclass
class _Walk:
    with_masks: bool
    seen: set[Path] = field(default_factory=set)  # links may form a loop
    predictions: set[Path] = field(default_factory=set)

    def read(self, folder: Path, masks: Sequence[Path] = (), shared: Sequence[Path] = ()) -> Dataset:
        """`masks` are those that a folder above keeps for this one, and `shared` its COCO files."""
        if folder.resolve() in self.seen:
            return Dataset("", [])
        self.seen.add(folder.resolve())
        self.predictions |= written_into(folder)
        here = sort_out(folder, self.predictions)
        mask_folder, image_folder = find_folder(folder, *MASK_FOLDERS), find_folder(folder, *IMAGE_FOLDERS)
        subfolders = [part for part in here.folders if part.name.lower() not in MASK_FOLDERS]
        masks = (list_masks(mask_folder) if mask_folder else [*masks, *here.masks]) if self.with_masks else []
        coco = [path for path in masks if path.suffix.lower() == ".json" and coco_images(path)]
        masks, shared = [path for path in masks if path not in coco], [*coco, *shared]
        if image_folder and (mask_folder or masks or coco or not (here.images or len(subfolders) > 1)):
            if mask_folder and len(masks) > 1 and _is_one_image_of_a_bowl(image_folder):
                masks = [mask_folder]
            whole = self.read(image_folder, masks, shared)
            beside = [sample.image for part in subfolders for sample in self.read(part).samples if sample.image]
            whole = replace(whole, left_out=[*whole.left_out, *here.images, *beside])
        else:
            names = {part.name for part in subfolders}
            mirrors = {path.name: list_masks(path) for path in masks if path.name in names and is_folder(path)}
            own = [path for path in masks if path.name not in mirrors] if here.images or mask_folder else []
            parts = [_grouped(self.read(part, mirrors.get(part.name, ()), shared), part.name) for part in subfolders]
            whole = join("", [pair("", here.images, own, shared), *parts])
        stems = {sample.name for sample in whole.samples}
        strays = [
            f"{path} has no image named {stem}." for path in coco for stem in coco_images(path) if stem not in stems
        ]
        return replace(whole, problems=whole.problems + strays, left_out=whole.left_out + here.unknown)


def _is_one_image_of_a_bowl(folder: Path) -> bool:
    """The Data Science Bowl's layout: NAME/images/NAME.png, and NAME/masks/ with a file for each nucleus."""
    return [stem_of(path) for path in entries(folder)] == [folder.parent.name]


def _grouped(dataset: Dataset, name: str) -> Dataset:
    folder = as_text(name)
    samples = [
        replace(sample, group=sample.group or folder, folders=(folder, *sample.folders)) for sample in dataset.samples
    ]
    return replace(dataset, samples=samples)


def join(name: str, parts: Sequence[Dataset]) -> Dataset:
    samples = [sample for part in parts for sample in part.samples]
    sizes = {part.pixel_size for part in parts if part.samples}
    problems = [problem for part in parts for problem in part.problems]
    left_out = [path for part in parts for path in part.left_out]
    return Dataset(name, samples, sizes.pop() if len(sizes) == 1 else None, problems, left_out)
