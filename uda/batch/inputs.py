"""The inputs of a batch, each with its regions."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from uda.batch.label_files import label_files
from uda.console import say
from uda.datasets.named import find_dataset
from uda.datasets.pairing import MASK_ENDING, as_text, stem_of
from uda.errors import UserError, raise_problems
from uda.imaging.readers import image_names, locate
from uda.io.listing import list_files, list_folders
from uda.objects.annotations.coco import coco_images
from uda.provenance.digests import input_digest
from uda.provenance.records import written_into
from uda.results.patterns import Parts, Pattern

# How Bio-Formats, and so QuPath, calls an image by its place in a file, and the number of the first.
NUMBERED_SERIES = {r"(?:scene|.*\.czi) ?#(\d+)": 1, r".*\(series (\d+)\)": 1, r"scanregion(\d+)": 0}


@dataclass(frozen=True)
class Input:
    name: str  # of its outputs
    image: str  # its path under the input folder
    path: Path
    pixel_size: float | None  # its dataset's
    regions: tuple[Path, ...] = ()  # the files that may be meant for it
    labels: tuple[Path, ...] = ()  # likewise, for `uda measure`
    parts: Parts = field(default_factory=Parts)
    fault: str = ""  # in its name

    @property
    def files(self) -> list[Path]:
        return [self.path, *(path for _, path in self.parts.channel_files), *self.regions, *self.labels]

    @property
    def digest(self) -> str:
        return input_digest(self.path, self.parts.channel_files)


def find_inputs(
    specs: Sequence[str], data_root: Path | None, pattern: str | None = None
) -> tuple[list[Input], dict[str, str]]:
    """The images, and what is wrong with each spec that has none."""
    files, problems = {}, {}
    for spec in specs:
        try:
            dataset = find_dataset(spec, data_root, "test", with_masks=False)
        except UserError as error:
            problems[spec] = str(error)
            continue
        for sample in dataset.samples:
            path = sample.image
            assert path
            under = path.relative_to(spec) if Path(spec) in path.parents else Path(*sample.folders, path.name)
            files[sample.name, path.resolve()] = Input(sample.name, as_text(under.as_posix()), path, dataset.pixel_size)
    inputs = _by_pattern(list(files.values()), Pattern(pattern)) if pattern else list(files.values())
    # Folded, since the file systems of macOS and Windows would let A.tif replace a.tif.
    counts = Counter(file.name.casefold() for file in inputs)
    clashes = [str(file.path) for file in inputs if counts[file.name.casefold()] > 1]
    raise_problems("These inputs would write to the same file. Rename them or predict them apart", clashes)
    return inputs, problems


def _by_pattern(files: Sequence[Input], pattern: Pattern) -> list[Input]:
    """Files that are joined go by their common name, in the folder that the pattern leaves."""
    by_path, inputs = {file.path: file for file in files}, []
    for path, stem, parts, fault in pattern.gather(list(by_path)):
        file = replace(by_path[path], parts=parts, fault=fault)
        if parts.channel_files:
            name, image = (_renamed(each, stem, pattern.text.count("/")) for each in (file.name, file.image))
            file = replace(file, name=name, image=image)
        inputs.append(file)
    joined = [file for file in inputs if file.parts.channel_files]
    if len({file.name.casefold() for file in joined}) < len(joined):  # as of plates in a folder each
        return [replace(file, name=file.image) if file.parts.channel_files else file for file in inputs]
    return inputs


def _renamed(name: str, stem: str, folders_up: int = 0) -> str:
    return "/".join([*name.split("/")[: -1 - folders_up], stem])


def with_labels(files: Sequence[Input], labels: Path) -> list[Input]:
    """One file serves one image, or those that it lists. Joined channels may have the labels of any of their files."""
    if not labels.exists():
        raise UserError(f"{labels} does not exist. Give --labels a folder with a label file named after each image.")
    if labels.is_file():
        if len(files) > 1 and not (labels.suffix.lower() == ".json" and coco_images(labels)):
            raise UserError(f"{labels} is one file, but there are {len(files)} images. Give --labels a folder.")
        return [replace(file, labels=(labels,)) for file in files]
    names = {
        file: [file.name, *(_renamed(file.name, stem_of(path)) for _, path in file.parts.channel_files)]
        for file in files
    }
    images = {path.resolve() for file in files for path in file.files}
    found = label_files([name for each in names.values() for name in each], labels, images)
    return [replace(file, labels=tuple(next(filter(None, map(found.get, names[file])), ()))) for file in files]


def with_regions(files: Sequence[Input], region: Path) -> list[Input]:
    """One file serves all. In a folder, `a.geojson` or `a.svs.geojson` serves `a.svs`, in a like subfolder if any.

    A file that QuPath has named for a series, as `a.czi - Scene #2.geojson`, serves that image of `a.czi` alone.
    """
    names_in = cache(_names_in)

    def is_for_a_sibling(path: Path, file: Input) -> bool:
        container, index = locate(file.path)
        series = _series_in(path, container)
        return series is not None and _index_of(series, names_in(container)) != index

    if not region.is_dir():
        files = [replace(file, regions=() if is_for_a_sibling(region, file) else (region,)) for file in files]
        _name_unused({region} if files else set(), files)
        return files
    by_name, with_series = defaultdict(list), defaultdict(list)
    candidates = set(_region_files(region)) - written_into(region)
    for path in sorted(candidates):
        stem = stem_of(path)
        for name in {stem, MASK_ENDING.sub("", stem)}:
            by_name[name.casefold()].append(path)
        for dash in re.finditer(" - ", stem):
            with_series[stem[: dash.start()].casefold()].append(path)
    stems = Counter(map(_own_stem, files))

    def paired(file: Input) -> Input:
        stem, whole = _own_stem(file), as_text(file.path.name).casefold()
        of_its_file = [path for name in _spellings(locate(file.path)[0]) for path in with_series[name]]
        of_its_series = [path for path in of_its_file if not is_for_a_sibling(path, file)]
        # A file with another input's very name is that one's.
        found = [
            path
            for path in dict.fromkeys(by_name[stem] + by_name[whole] + of_its_series)
            if (own := stem_of(path).casefold()) == stem or own not in stems
        ]
        alike = [
            path
            for path in found
            if as_text(path.parent.relative_to(region).as_posix()) == Path(file.image).parent.as_posix()
        ]
        return replace(file, regions=tuple(alike if alike or stems[stem] > 1 else found))

    files = list(map(paired, files))
    _name_unused(candidates, files)
    return files


def _own_stem(file: Input) -> str:
    return (Path(file.name).name if file.parts.channel_files else stem_of(file.path)).casefold()


def _name_unused(candidates: set[Path], files: Sequence[Input]) -> None:
    if unused := sorted(candidates - {path for file in files for path in file.regions}):
        say(f"No input is named as these region files ({len(unused)}): {', '.join(map(str, unused[:10]))}")
    if any(" - " in path.name for path in unused):
        say("Where a series is not in its file, or is there twice, name the regions as their input: a#2.geojson.")


def _names_in(container: Path) -> list[str]:
    try:
        return image_names(container)
    except UserError:  # reading it will name the fault
        return [""]


def _spellings(container: Path) -> list[str]:
    """`a.ome.tif`, `a.ome` and `a`."""
    return [as_text(name).casefold() for name in (container.name, container.stem, stem_of(container))]


def _series_in(region: Path, container: Path) -> str | None:
    """What follows the image file's name in the region file's."""
    stem = stem_of(region).casefold()
    return next((stem[len(name) + 3 :] for name in _spellings(container) if stem.startswith(f"{name} - ")), None)


def _index_of(series: str, names: Sequence[str]) -> int | None:
    """Which of a file's images is meant: by its name, else by its number. None unless exactly one is."""

    def plain(name: str) -> str:
        return re.sub(r'[\\/:*?"<>|_ ]', "", as_text(name).casefold())  # a file's name cannot hold most of these

    spellings = (series, MASK_ENDING.sub("", series))
    for spelling in spellings:
        for known in (names, [name.rpartition("/")[2] for name in names]):  # a LIF keeps its series in folders
            if named := [index for index, name in enumerate(known) if plain(name) == plain(spelling)]:
                return named[0] if len(named) == 1 else None
    for pattern, first in NUMBERED_SERIES.items():
        if wanted := re.fullmatch(pattern, spellings[1]):
            # Scenes that were cut from a larger file keep their numbers.
            stated = [re.fullmatch(pattern, name.casefold()) for name in names]
            numbers = [each and int(each[1]) for each in stated] if any(stated) else range(first, first + len(names))
            return numbers.index(int(wanted[1])) if numbers.count(int(wanted[1])) == 1 else None
    return 0 if len(names) == 1 else None


def _region_files(folder: Path) -> list[Path]:
    below = [path for part in list_folders(folder) if not part.is_symlink() for path in _region_files(part)]
    return list_files(folder, {".geojson", ".json"}) + below
