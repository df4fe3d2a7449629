"""Pairing images with masks by name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from uda.datasets.samples import Dataset, Sample
from uda.io.listing import is_folder, list_files, list_folders
from uda.objects.annotations.coco import coco_images
from uda.objects.labels import LABEL_SUFFIXES

MASK_ENDING = re.compile(
    r"[ _.-]((cp_)?masks?|labels?|gt|seg|segmentation|annotations?|instances?|rois?|roiset)$", re.IGNORECASE
)
IMAGE_ENDING = re.compile(r"[ _.-](img|image)$", re.IGNORECASE)


def stem_of(path: Path) -> str:
    """The name without its suffix, as text. macOS stores accents decomposed, so they are composed here."""
    if is_folder(path):
        stem = path.parent.name if path.name.lower() == "masks" else path.name
    else:
        stem = re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE)
    return as_text(stem)


def as_text(name: str) -> str:
    """Bytes that are not UTF-8 become `%E9`."""
    escaped = re.sub("[\udc80-\udcff]", lambda found: f"%{os.fsencode(found[0])[0]:X}", name)
    return unicodedata.normalize("NFC", escaped)


def list_masks(folder: Path) -> list[Path]:
    """Label files, and subfolders, which hold one file an object."""
    return list_files(folder, LABEL_SUFFIXES) + list_folders(folder)


def masks_by_name(masks: Sequence[Path], names: Collection[str]) -> dict[str, list[Path]]:
    """Group masks under the image names that they answer to; a stray mask keeps its own."""
    aliases = {IMAGE_ENDING.sub("", name).casefold(): name for name in names} | {
        name.casefold(): name for name in names
    }
    found = defaultdict(list)
    for mask in masks:
        listed = list(coco_images(mask)) if mask.suffix.lower() == ".json" else []
        for stem in listed or [stem_of(mask)]:
            guesses = (stem, MASK_ENDING.sub("", stem), Path(stem).stem, Path(MASK_ENDING.sub("", stem)).stem)
            matches = (guess if guess in names else aliases.get(guess.casefold()) for guess in guesses)
            # ImageJ names every set so unless told otherwise.
            fallback = next(iter(names)) if stem.lower() == "roiset" and len(names) == 1 else stem
            found[next(filter(None, matches), fallback)].append(mask)
    # Cellpose leaves its pickle beside the masks that it saves.
    return {
        name: [path for path in paths if not path.name.endswith("_seg.npy")] or paths for name, paths in found.items()
    }


def pair(name: str, images: Sequence[Path], masks: Sequence[Path], shared: Sequence[Path] = ()) -> Dataset:
    """`shared` are COCO files that serve other folders too."""
    by_name = defaultdict(list)
    for image in images:
        by_name[stem_of(image)].append(image)
    found = masks_by_name(masks, by_name)
    samples, problems = [], []
    for stem, paths in by_name.items():
        candidates = found.pop(stem, []) or [path for path in shared if stem in coco_images(path)]
        if len(paths) > 1:
            problems.append(f"{' and '.join(map(str, paths))} share a name. Rename one.")
        if len(candidates) > 1:
            problems.append(f"{paths[0]} has several masks: {', '.join(map(str, candidates))}. Keep one.")
        elif not candidates:
            problems.append(f"{paths[0]} has no mask. Add one of the same name, or remove the image.")
        samples += [Sample(stem, path, candidates[0] if candidates else None) for path in paths]
    problems += [f"{paths[0]} has no image named {stem}." for stem, paths in found.items()]
    return Dataset(name, samples, problems=problems)
