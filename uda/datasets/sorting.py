"""What each entry of one folder is. None is passed over unless it is known to be no image of its own."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from uda.datasets.pairing import IMAGE_ENDING, MASK_ENDING, stem_of
from uda.errors import UserError
from uda.imaging.readers import IMAGE_SUFFIXES, RASTER_SUFFIXES, image_names, later_image, open_source
from uda.io.listing import entries, is_folder
from uda.io.reading import reading
from uda.objects.labels import LABEL_SUFFIXES

NOT_IMAGES = {
    *(".txt", ".csv", ".tsv", ".md", ".pdf", ".doc", ".docx", ".xls", ".xlsx", ".html", ".log", ".yaml", ".yml"),
    *(".ini", ".db", ".py", ".ipynb", ".ijm", ".groovy", ".qpdata", ".qpproj", ".ndpa", ".opt", ".parquet"),
}
MADE_BY_CELLPOSE = re.compile(r"_(flows|dP|outlines|cp_output|cellprob)$")


@dataclass(frozen=True)
class Contents:
    images: list[Path]
    masks: list[Path]
    folders: list[Path]
    unknown: list[Path]


def sort_out(folder: Path, predictions: Collection[Path]) -> Contents:
    """`predictions` are uda's own. They are no images, but outlines among them may have been corrected."""
    with reading(folder):
        listed = entries(folder)
    parts = _parts_of_slides(listed)
    listed = [path for path in listed if path not in parts and not (path in predictions and path.suffix != ".geojson")]
    folders, files = ([path for path in listed if is_folder(path) == wanted] for wanted in (True, False))
    rasters = [path for path in files if path.suffix.lower() in RASTER_SUFFIXES]
    stems = {stem for path in rasters for stem in (stem_of(path), IMAGE_ENDING.sub("", stem_of(path)))}

    def belongs_to_another(path: Path, ending: re.Pattern) -> bool:
        stem = stem_of(path)
        return path.suffix.lower() in IMAGE_SUFFIXES and bool(ending.search(stem)) and ending.sub("", stem) in stems

    beside = {path for path in rasters if belongs_to_another(path, MASK_ENDING)}
    images = [path for path in rasters if path not in beside and not belongs_to_another(path, MADE_BY_CELLPOSE)]
    return Contents(
        images=[image for path in images for image in images_in(path)],
        masks=[path for path in files if path in beside or path.suffix.lower() in LABEL_SUFFIXES - RASTER_SUFFIXES],
        folders=[path for path in folders if not _is_a_run(path)],
        unknown=[path for path in files if path.suffix.lower() not in RASTER_SUFFIXES | LABEL_SUFFIXES | NOT_IMAGES],
    )


def images_in(path: Path) -> list[Path]:
    count = 1
    with suppress(UserError):  # reading it will name the fault
        count = len(image_names(path))
    return [path, *(later_image(path, number) for number in range(2, count + 1))]


def _is_a_run(folder: Path) -> bool:
    if (folder / "classes.onnx").exists():
        return True
    return (folder / "config.yaml").exists() and any((folder / name).exists() for name in (".lock", "manifest.json"))


def _parts_of_slides(listed: Sequence[Path]) -> set[Path]:
    """Some slides are many files, of which one stands for all."""
    parts, series = set(), set()
    for path in listed:
        suffix = path.suffix.lower()
        if suffix == ".mrxs":
            parts.add(path.with_suffix(""))
        elif suffix == ".vsi":
            parts.add(path.with_name(f"_{path.stem}_"))
        elif suffix in (".vms", ".vmu"):
            with reading(path):
                lines = path.read_text("utf-8", errors="surrogateescape").splitlines()
            parts |= {path.parent / line.partition("=")[2].strip() for line in lines} - {path}
        elif suffix == ".dcm":
            with suppress(UserError):
                name = getattr(open_source(path), "series", None) or path
                parts |= {path} if name in series else set()
                series.add(name)
    return parts
