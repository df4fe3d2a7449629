"""Finding the images and masks in a folder, whoever laid it out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uda.datasets.pairing import MASK_ENDING, list_masks, pair, stem_of
from uda.datasets.samples import Dataset
from uda.io.labels import LABEL_SUFFIXES
from uda.io.listing import find_folder, list_files, list_folders
from uda.io.rasters import RASTER_SUFFIXES

IMAGE_FOLDERS = ("images", "image", "tissue images", "raw")
MASK_FOLDERS = ("masks", "mask", "labels", "annotations")


def read_folder(folder: Path, with_masks: bool = True) -> Dataset:
    """A dataset folder, a bare folder of images, or a folder of such folders."""
    image_folder = find_folder(folder, *IMAGE_FOLDERS)
    images = list_files(image_folder or folder, RASTER_SUFFIXES)
    if not images:
        parts = [part for part in list_folders(folder) if part.name.lower() not in MASK_FOLDERS]
        parts = [part for part in parts if not part.is_symlink() or find_folder(part, *IMAGE_FOLDERS)]
        return join(str(folder), [_grouped(read_folder(part, with_masks), part.name) for part in parts])
    stems = {stem_of(image) for image in images}
    beside = [path for path in images if _is_mask_of(stem_of(path), stems)]
    images = sorted(set(images) - set(beside))
    return pair(str(folder), images, _find_masks(folder, images, beside) if with_masks else [])


def _is_mask_of(stem: str, stems: set[str]) -> bool:
    return MASK_ENDING.search(stem) is not None and MASK_ENDING.sub("", stem) in stems


def _find_masks(folder: Path, images: Sequence[Path], beside: list[Path]) -> list[Path]:
    mask_folder = find_folder(folder, *MASK_FOLDERS)
    if mask_folder is None:
        return beside + list_files(folder, LABEL_SUFFIXES - RASTER_SUFFIXES)
    if len(images) == 1 and stem_of(images[0]) == folder.name and len(list_masks(mask_folder)) > 1:
        return [mask_folder]  # the Data Science Bowl's layout: NAME/images/NAME.png, NAME/masks/*.png
    return list_masks(mask_folder)


def _grouped(dataset: Dataset, group: str) -> Dataset:
    return replace(dataset, samples=[replace(sample, group=sample.group or group) for sample in dataset.samples])


def join(name: str, parts: Sequence[Dataset]) -> Dataset:
    """One dataset of several. If names clash, each is prefixed with its group."""
    samples = [sample for part in parts for sample in part.samples]
    if len({sample.name for sample in samples}) < len(samples):
        samples = [replace(sample, name=f"{sample.group}/{sample.name}") for sample in samples]
    sizes = {part.pixel_size for part in parts}
    problems = [problem for part in parts for problem in part.problems]
    return Dataset(name, samples, sizes.pop() if len(sizes) == 1 else None, problems)
