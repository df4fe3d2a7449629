"""Public datasets by name, in their owners' layouts, and the splits that this project uses."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import skimage

from uda.console import say
from uda.datasets.layouts import join, read_folder
from uda.datasets.pairing import list_masks, pair
from uda.datasets.samples import Dataset, Sample
from uda.datasets.sorting import images_in
from uda.errors import UserError, unknown_name
from uda.imaging.readers import IMAGE_SUFFIXES, locate
from uda.io.listing import find_folder, is_folder, list_files, list_folders

REPEATED = re.compile(r"(.+)\*([1-9]\d?)")
PIXEL_SIZE_AT_40X = 0.25
TNBC_TEST_PATIENTS = {"07", "10", "11"}
KUMAR_PATIENTS = {
    "train": "18-5592 38-6178 49-4488 50-5931 A7-A13E A7-A13F AR-A1AK AR-A1AS "
    "B0-5711 G9-6336 G9-6348 G9-6356 G9-6363 HE-7128 HE-7129 HE-7130",
    "test_same": "21-5784 21-5786 B0-5698 B0-5710 CH-5767 E2-A14V E2-A1B5 G9-6362",
    "test_diff": "AY-A8YK DK-A2I6 G2-A2EK KB-A93J NH-A8F7 RD-A8N9",
}
LAST_COLONDB_FRAME_TO_ADAPT_ON = 190

MOST_NAMED = 20

Splits = dict[str, Dataset]


def _subset(dataset: Dataset, keep: Callable[[Sample], bool]) -> Dataset:
    return replace(dataset, samples=[sample for sample in dataset.samples if keep(sample)])


def _listed(dataset: Dataset, listing: Path) -> Dataset:
    stems = {Path(line).stem for line in listing.read_text(encoding="utf-8-sig").split()}
    return _subset(dataset, lambda sample: sample.name in stems)


def _bbbc039(folder: Path) -> Splits:
    whole = read_folder(folder)
    lists = {"train": "training.txt", "validation": "validation.txt", "test": "test.txt"}
    paths = {split: folder / "metadata" / name for split, name in lists.items()}
    return {split: _listed(whole, path) for split, path in paths.items() if path.exists()} | {"all": whole}


def _tnbc(folder: Path) -> Splits:
    parts = []
    for slide in sorted(folder.glob("Slide_*")):
        patient = slide.name.removeprefix("Slide_")
        truth = folder / f"GT_{patient}"
        part = pair("", list_files(slide, IMAGE_SUFFIXES), list_masks(truth) if truth.is_dir() else [])
        parts.append(replace(part, samples=[replace(sample, patient=patient) for sample in part.samples]))
    whole = replace(join("", parts), pixel_size=PIXEL_SIZE_AT_40X)
    return {
        "train": _subset(whole, lambda sample: sample.patient not in TNBC_TEST_PATIENTS),
        "test": _subset(whole, lambda sample: sample.patient in TNBC_TEST_PATIENTS),
        "all": whole,
    }


def _kumar(folder: Path) -> Splits:
    """Folders named after the splits are taken as they are; the owners' flat layout is split by patient."""
    split_of = {patient: split for split, patients in KUMAR_PATIENTS.items() for patient in patients.split()}
    found = read_folder(folder)
    samples = [
        sample if sample.group in KUMAR_PATIENTS else replace(sample, group=split_of.get(sample.name[5:12], ""))
        for sample in found.samples
    ]
    whole = replace(found, samples=samples, pixel_size=PIXEL_SIZE_AT_40X)
    return {
        "train": _subset(whole, lambda sample: sample.group == "train"),
        "test": _subset(whole, lambda sample: sample.group.startswith("test")),
        "test_same": _subset(whole, lambda sample: sample.group == "test_same"),
        "test_diff": _subset(whole, lambda sample: sample.group == "test_diff"),
        "all": whole,
    }


def _polyp(folder: Path) -> Splits:
    splits = {}
    if train := find_folder(folder, "train", "traindataset"):
        whole = splits["train"] = read_folder(train)
        # PraNet pools its two training sets; only ClinicDB's frames are numbered.
        splits["train_kvasir"] = _subset(whole, lambda sample: not sample.name.isdecimal())
    if test := find_folder(folder, "test", "testdataset"):
        sets = {part.name: read_folder(part) for part in list_folders(test) if part.name != "test"}
        if colon := sets.get("CVC-ColonDB"):
            if (test / "CVC-300.txt").exists():
                sets.setdefault("CVC-300", _listed(colon, test / "CVC-300.txt"))
            last = LAST_COLONDB_FRAME_TO_ADAPT_ON
            splits["colondb_adapt"] = _subset(colon, lambda sample: int(sample.name) <= last)
            splits["colondb_rest"] = _subset(colon, lambda sample: int(sample.name) > last)
        parts = [
            replace(part, samples=[replace(s, name=f"{name}/{s.name}", group=name) for s in part.samples])
            for name, part in sets.items()
        ]
        splits |= {"test": join("", parts)} | {name.lower(): part for name, part in sets.items()}
    return splits


def _by_folder(*splits: str, pixel_size: float | None = None) -> Callable[[Path], Splits]:
    def read(folder: Path) -> Splits:
        found = {split: read_folder(folder / split) for split in splits if (folder / split).is_dir()}
        found["all"] = join("", list(found.values()))
        return {split: replace(dataset, pixel_size=pixel_size) for split, dataset in found.items()}

    return read


def _for_testing(pixel_size: float | None = None) -> Callable[[Path], Splits]:
    return lambda folder: dict.fromkeys(("test", "all"), replace(read_folder(folder), pixel_size=pixel_size))


def _unlabelled(folder: Path) -> Splits:
    sizes = {"brecahad": PIXEL_SIZE_AT_40X, "pas": 2 * PIXEL_SIZE_AT_40X}
    return {split: replace(found, pixel_size=sizes.get(split)) for split, found in _by_folder(*sizes)(folder).items()}


def _bbbc038(folder: Path) -> Splits:
    splits = _by_folder("fluorescence", "stained")(folder)
    if (masks := folder / "stained_masks").is_dir() and "stained" in splits:
        splits["stained"] = pair("", list_files(folder / "stained", IMAGE_SUFFIXES), list_masks(masks))
    return splits


NAMED: dict[str, Callable[[Path], Splits]] = {
    "bbbc038": _bbbc038,
    "bbbc039": _bbbc039,
    "consep": _by_folder("train", "test", pixel_size=PIXEL_SIZE_AT_40X),
    "cryonuseg": _for_testing(PIXEL_SIZE_AT_40X),
    "cytology": _for_testing(),
    "dapi": _by_folder("train", "test"),
    "epcam": _for_testing(),
    "ihc": _by_folder("labelled", "unlabelled"),
    "kumar": _kumar,
    "m2c": _by_folder("train", "test", pixel_size=2 * PIXEL_SIZE_AT_40X),
    "nuinsseg": _by_folder("train", "test"),
    "polyp": _polyp,
    "tnbc": _tnbc,
    "unlabelled": _unlabelled,
}


def is_named(spec: str) -> bool:
    return re.split(r"[:+*]", spec)[0].lower() in (*NAMED, "skimage") and not Path(spec).exists()


def _parts(term: str, data_root: Path | None, split: str, with_masks: bool) -> list[Dataset]:
    """Of a term of `tnbc:train*3+skimage+slides/a.svs`, where paths count from the data root."""
    spec, times = (match[1], int(match[2])) if (match := REPEATED.fullmatch(term)) else (term, 1)
    spec = spec if is_named(spec) else str(root_folder(spec, data_root))
    return [find_dataset(spec, data_root, split, with_masks)] * times


def find_dataset(spec: str, data_root: Path | None = None, split: str = "train", with_masks: bool = True) -> Dataset:
    """A folder, or a name such as `kumar:test`. A name with no split of its own takes `split`."""
    if is_named(spec) and ("+" in spec or REPEATED.fullmatch(spec)):
        parts = [part for term in spec.split("+") for part in _parts(term, data_root, split, with_masks)]
        return replace(join(spec, parts), parts=tuple(parts))
    if is_named(spec):
        name, _, chosen = spec.lower().partition(":")
        dataset = _named_split(name, chosen or split, data_root)
    else:
        dataset = _read_path(Path(spec), with_masks)
    if dataset.left_out:
        names = ", ".join(map(str, dataset.left_out[:MOST_NAMED])) + ", …" * (len(dataset.left_out) > MOST_NAMED)
        say(f"Left out of {spec}, as no known image or as lying beside its images/ ({len(dataset.left_out)}): {names}")
    if not dataset.samples:
        raise UserError(f"{spec} holds no images. A dataset folder has images/ and, if labelled, masks/.")
    return replace(dataset, name=spec)


def _read_path(path: Path, with_masks: bool) -> Dataset:
    if not is_folder(path) and locate(path)[0].exists():
        return pair("", images_in(path) if path.exists() else [path], [])
    if not path.is_dir():
        raise UserError(f"{path} is neither a folder nor a named dataset ({', '.join(NAMED)}).")
    if all(re.fullmatch(r"(Slide|GT)_\d+", part.name) for part in list_folders(path)) and any(path.glob("GT_*")):
        return _tnbc(path)["all"]
    return read_folder(path, with_masks)


def root_folder(name: str, data_root: Path | None) -> Path:
    root = data_root or os.environ.get("UDA_DATA")
    if not root:
        raise UserError(f"Say where the dataset {name} is, with --data-root or $UDA_DATA.")
    return Path(root) / name


def _named_split(name: str, split: str, data_root: Path | None) -> Dataset:
    if name == "skimage":
        return _read_path(Path(skimage.__file__).with_name("data") / "ihc.png", with_masks=False)
    folder = root_folder(name, data_root)
    if not folder.is_dir():
        raise UserError(f"{folder} does not exist. `uda data download {name}` gets it or says how.")
    splits = NAMED[name](folder)
    if split not in splits:
        raise unknown_name(f"split of {folder}", split, splits)
    return splits[split]
