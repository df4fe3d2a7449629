"""Inpainting a dataset folder, for the pipeline's stage and for `uda inpaint`."""

from pathlib import Path

from uda.console import say, track
from uda.cores import ordered_map
from uda.datasets.checks import inventory
from uda.datasets.folders import write_sample
from uda.datasets.named import find_dataset
from uda.datasets.samples import Sample
from uda.errors import UserError, raise_problems
from uda.imaging.calibration import AS_STORED
from uda.imaging.rasters import open_raster
from uda.imaging.stains import BRIGHTFIELD
from uda.objects.labels import read_labels
from uda.synthesis.inpainting import inpaint_unlabelled


def inpaint_sample(sample: Sample, output: Path, least_width: int = 0) -> None:
    assert sample.image and sample.mask
    raster = open_raster(sample.image, AS_STORED)
    labels = read_labels(sample.mask, raster.shape, sample.known_as)
    write_sample(output, sample.name, inpaint_unlabelled(raster.whole(), labels > 0, least_width), labels)


def inpaint_dataset(spec: str, output: Path, data_root: Path | None = None) -> None:
    dataset = find_dataset(spec, data_root)
    found = inventory(dataset, read_labels, AS_STORED)
    raise_problems(f"{spec} cannot be inpainted", found.problems)
    if found.modality != BRIGHTFIELD:
        raise UserError(f"{spec} looks like fluorescence. Inpainting is for the output of `uda synthesize`.")
    if (output / "images").exists() or (output / "masks").exists():
        raise UserError(f"{output} already holds a dataset. Choose another --output.")
    done = ordered_map(lambda sample: inpaint_sample(sample, output), dataset.samples)
    for _ in zip(track(dataset.samples, "Inpainting"), done, strict=True):
        pass
    say(f"{len(dataset.samples)} inpainted images are in {output}")
