"""Which label file, of a folder that any tool wrote, belongs to which image."""

from collections.abc import Collection
from pathlib import Path

from uda.datasets.pairing import MASK_ENDING, list_masks, masks_by_name
from uda.io.listing import find_folder
from uda.objects.labels import OUTLINE_SUFFIXES


def label_files(names: Collection[str], folder: Path, images: Collection[Path] = ()) -> dict[str, list[Path]]:
    """For each name, the files that may be meant. `images` may lie in that folder too, and are no labels."""
    folder = find_folder(folder, "masks") or folder
    # A true mask named a_mask answers to a prediction named a.
    aliases = {name: (name, MASK_ENDING.sub("", name)) for name in names}
    known, found = {Path(alias).name for each in aliases.values() for alias in each}, dict[str, list[Path]]()
    for inner in {Path(), *(Path(name).parent for name in names)}:
        if (folder / inner).is_dir():
            masks = [path for path in list_masks(folder / inner) if path.resolve() not in images]
            found |= {(inner / name).as_posix(): paths for name, paths in masks_by_name(masks, known).items()}
    chosen = {}
    for name, each in aliases.items():
        candidates = next((found[alias] for alias in each if alias in found), [])
        # `uda predict` may have written outlines beside the label image.
        chosen[name] = [path for path in candidates if path.suffix.lower() not in OUTLINE_SUFFIXES] or candidates[:1]
    return chosen
