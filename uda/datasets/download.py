"""Fetching the public datasets that have a direct link."""

import hashlib
import http.client
import json
import shutil
import tempfile
import urllib.request
import zipfile
from dataclasses import dataclass
from pathlib import Path

from uda.console import say
from uda.datasets.named import NAMED, root_folder
from uda.errors import UserError, unknown_name
from uda.io.listing import list_folders


@dataclass(frozen=True)
class Origin:
    terms: str
    archives: tuple[str, ...] = ()
    directions: str = ""
    checksums: str = ""  # the Zenodo record that lists them, if the owners publish any


ORIGINS = {
    "bbbc039": Origin(
        "Caicedo et al., Cytometry A 2019; Broad Bioimage Benchmark Collection. CC0.",
        tuple(f"https://data.broadinstitute.org/bbbc/BBBC039/{part}.zip" for part in ("images", "masks", "metadata")),
    ),
    "tnbc": Origin(
        "Naylor et al., IEEE TMI 2019. Reported as CC BY 4.0.",
        ("https://zenodo.org/records/1175282/files/TNBC_NucleiSegmentation.zip",),
        checksums="https://zenodo.org/api/records/1175282",
    ),
    "kumar": Origin(
        "Kumar et al., IEEE TMI 2017. Reported as CC BY-NC-SA 4.0: no commercial use.",
        directions="Get the training data from https://monuseg.grand-challenge.org/Data/ and put its "
        "'Tissue Images' and 'Annotations' folders in kumar/ under your data root.",
    ),
    "bbbc038": Origin(
        "Caicedo et al., Nat. Methods 2019. CC0.",
        directions="Sort the training images of the 2018 Data Science Bowl into bbbc038/fluorescence, with images/ "
        "and masks/, and bbbc038/stained, with their masks in bbbc038/stained_masks.",
    ),
    "cryonuseg": Origin(
        "Mahbod et al., Comput. Biol. Med. 2021. Reported as CC BY-NC-SA 4.0: no commercial use.",
        directions="Put its images/ and masks/ in cryonuseg/ under your data root.",
    ),
    "dapi": Origin(
        "Mahbod et al., Diagnostics 2021. Apache-2.0.",
        directions="Put bone and kidney in dapi/train and liver in dapi/test, each with images/ and masks/.",
    ),
    "ihc": Origin(
        "Ghahremani et al. (DeepLIIF), Nat. Mach. Intell. 2022. Non-commercial academic use.",
        directions="Put its fields in ihc/labelled, with images/ and masks/, and ihc/unlabelled.",
    ),
    "nuinsseg": Origin(
        "Mahbod et al., Sci. Data 2024. Reported as CC BY 4.0.",
        directions="Divide its organs between nuinsseg/train and nuinsseg/test, each with images/ and masks/.",
    ),
    "m2c": Origin(
        "Abousamra et al., ICCV 2021. BSD-3-Clause.",
        directions="Put BRCA-M2C in m2c/train and m2c/test, each with images/ and its dots as GeoJSON in masks/.",
    ),
    "consep": Origin(
        "Graham et al., Med. Image Anal. 2019. No terms are known.",
        directions="Put it in consep/train and consep/test, each with images/ and masks/.",
    ),
    "unlabelled": Origin(
        "Aksac et al. 2019; Bueno et al. 2020. Both reported as CC BY 4.0.",
        directions="Put fields of BreCaHAD in unlabelled/brecahad, and of kidney in PAS in unlabelled/pas.",
    ),
    "epcam": Origin(
        "E. Ugoh, from the SweBCG-RT91 cohort. No terms are known.",
        directions="Put its images/ and masks/ in epcam/ under your data root.",
    ),
    "cytology": Origin(
        "Lu et al., the ISBI 2014 cervical cytology challenge. No terms are known.",
        directions="Put its real smears in cytology/images, and their nuclei in cytology/masks.",
    ),
    "polyp": Origin(
        "Jha et al. 2020; Bernal et al. 2012, 2015. For research and education only.",
        directions="Follow the links at https://github.com/DengPingFan/PraNet and put TrainDataset and "
        "TestDataset in polyp/ under your data root.",
    ),
}


def download_dataset(name: str, data_root: Path | None) -> None:
    """The dataset's folder appears only once it is whole."""
    name = name.lower()
    if name not in ORIGINS:
        raise unknown_name("dataset", name, ORIGINS)
    origin = ORIGINS[name]
    if not origin.archives:
        raise UserError(f"{name} has no direct link. {origin.directions}\nCredit and terms: {origin.terms}")
    folder = root_folder(name, data_root)
    if folder.exists():
        say(f"{folder} exists already, and is left as it is.")
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".partial-{name}-", dir=folder.parent) as scratch:
        unpacked = Path(scratch) / "unpacked"
        for url in origin.archives:
            _fetch(url, Path(scratch) / "archive.zip", unpacked, origin.checksums)
        wrappers = list_folders(unpacked)
        unpacked = wrappers[0] if len(wrappers) == 1 else unpacked
        whole = NAMED[name](unpacked)["all"]
        if not whole.samples:
            raise UserError(f"The download of {name} holds no images in the expected layout. Nothing was kept.")
        unpacked.rename(folder)
    say(f"{len(whole.samples)} images are in {folder}\nCredit and terms: {origin.terms}")


def _fetch(url: str, archive: Path, folder: Path, checksums: str) -> None:
    say(f"Downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=60) as response, archive.open("wb") as file:
            shutil.copyfileobj(response, file)
        if checksums:
            _verify(url, archive, checksums)
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(folder)  # it checks each CRC, and keeps every path inside the folder
    except (OSError, ValueError, LookupError, http.client.HTTPException, zipfile.BadZipFile) as error:
        raise UserError(f"{url} could not be fetched whole ({error}). Nothing was kept; try again.") from error


def _verify(url: str, archive: Path, record: str) -> None:
    with urllib.request.urlopen(record, timeout=60) as response:
        published = {file["key"]: file["checksum"] for file in json.load(response)["files"]}
    algorithm, _, expected = published[url.rpartition("/")[2]].partition(":")
    with archive.open("rb") as file:
        if hashlib.file_digest(file, algorithm).hexdigest() != expected:
            raise UserError(f"{url} does not have the checksum that its owners publish. Nothing was kept; try again.")
