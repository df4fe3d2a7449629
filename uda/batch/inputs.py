"""The inputs of a batch, each with its regions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from uda.console import say
from uda.datasets.named import find_dataset
from uda.datasets.pairing import MASK_ENDING, as_text, stem_of
from uda.errors import UserError, raise_problems
from uda.io.listing import list_files, list_folders
from uda.io.records import written_into


@dataclass(frozen=True)
class Input:
    name: str  # of its outputs
    image: str  # its path under the input folder
    path: Path
    pixel_size: float | None  # its dataset's
    regions: tuple[Path, ...] = ()  # the files that may be meant for it


def find_inputs(specs: Sequence[str], data_root: Path | None) -> tuple[list[Input], dict[str, str]]:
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
    # Folded, since the file systems of macOS and Windows would let A.tif replace a.tif.
    counts = Counter(file.name.casefold() for file in files.values())
    clashes = [str(file.path) for file in files.values() if counts[file.name.casefold()] > 1]
    raise_problems("These inputs would write to the same file. Rename them or predict them apart", clashes)
    return list(files.values()), problems


def with_regions(files: Sequence[Input], region: Path) -> list[Input]:
    """One file serves all. In a folder, `a.geojson` or `a.svs.geojson` serves `a.svs`, in a like subfolder if any."""
    if not region.is_dir():
        return [replace(file, regions=(region,)) for file in files]
    by_name, candidates = defaultdict(list), set(_region_files(region)) - written_into(region)
    for path in sorted(candidates):
        # QuPath adds the series to an image's name.
        for name in {stem_of(path), MASK_ENDING.sub("", stem_of(path)), stem_of(path).partition(" - ")[0]}:
            by_name[name.casefold()].append(path)
    stems = Counter(stem_of(file.path).casefold() for file in files)

    def paired(file: Input) -> Input:
        stem, whole = stem_of(file.path).casefold(), as_text(file.path.name).casefold()
        # A file with another input's very name is that one's.
        found = [
            path
            for path in dict.fromkeys(by_name[stem] + by_name[whole])
            if (own := stem_of(path).casefold()) == stem or own not in stems
        ]
        alike = [
            path
            for path in found
            if as_text(path.parent.relative_to(region).as_posix()) == Path(file.image).parent.as_posix()
        ]
        return replace(file, regions=tuple(alike if alike or stems[stem] > 1 else found))

    files = list(map(paired, files))
    if unused := sorted(candidates - {path for file in files for path in file.regions}):
        say(f"No input is named as these region files ({len(unused)}): {', '.join(map(str, unused[:10]))}")
    return files


def _region_files(folder: Path) -> list[Path]:
    below = [path for part in list_folders(folder) if not part.is_symlink() for path in _region_files(part)]
    return list_files(folder, {".geojson", ".json"}) + below
