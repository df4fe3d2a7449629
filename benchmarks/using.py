"""What users call, with the settings that they get: the Python API and whole commands."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile

import uda
from benchmarks.harness import Work
from benchmarks.inputs import glowing_planes, kumar_image, scored_pair, write_slide
from uda.evaluation.instances import instance_scores
from uda.imaging.images import write_picture

CHECKOUT = Path(__file__).parents[1]  # `python -m uda` takes the package that lies where it is run


def array(model: str, across: int = 1, down: int = 1, pixel_size: float | None = 0.25) -> Work:
    predictor, pixels = uda.load(model), np.tile(kumar_image()[0], (down, across, 1))
    return lambda: predictor.predict(pixels, pixel_size)


def scoring(public: bool, across: int = 1, down: int = 1) -> Work:
    truth, pred = scored_pair(across, down)
    return lambda: uda.evaluate(truth, pred) if public else instance_scores(truth, pred)


def importing_torch() -> Work:
    return lambda: subprocess.run([sys.executable, "-c", "import torch, torchvision"], check=True)


def _predicting(
    model: str, scratch: tempfile.TemporaryDirectory, name: str, *options: str, checkout: Path = CHECKOUT
) -> Work:
    compileall.compile_dir(checkout / "uda", quiet=1)  # as installing does

    def work() -> object:
        output = tempfile.mkdtemp(dir=scratch.name)
        command = [sys.executable, "-m", "uda", "predict", model, Path(scratch.name) / name, "--output", output]
        process = subprocess.Popen([*map(str, command), *options], stdout=subprocess.PIPE, text=True, cwd=checkout)
        assert process.stdout
        printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
        assert status == 0
        found = next(line for line in printed.splitlines() if " nuclei" in line)
        return lambda: f"{found}; the command's peak is {usage.ru_maxrss / 2**20:.2f} GB"

    return work


def images_command(model: str, count: int, formats: str = "labels") -> Work:
    scratch, pixels = tempfile.TemporaryDirectory(), kumar_image()[0]
    for index in range(count):
        write_picture(Path(scratch.name) / "images" / f"{index}.png", pixels[index % 488 :, index // 488 :][:512, :512])
    return _predicting(model, scratch, "images", "--format", formats)


def slide_command(model: str, side: int, *options: str, checkout: Path = CHECKOUT) -> Work:
    scratch = tempfile.TemporaryDirectory()
    write_slide(Path(scratch.name) / "slide.svs", side)
    return _predicting(model, scratch, "slide.svs", "--format", "summary,geojson,csv", *options, checkout=checkout)


def stack_command(model: str, depth: int, axes: str | None, counts_a_photon: int = 1) -> Work:
    """With no `axes`, each plane is a file."""
    scratch, planes = tempfile.TemporaryDirectory(), glowing_planes(depth, counts_a_photon)
    (folder := Path(scratch.name) / "images").mkdir()
    for index, pixels in enumerate([planes] if axes else planes):
        tifffile.imwrite(folder / f"{index}.tif", pixels, imagej=True, metadata={"axes": axes or "YX"})
    return _predicting(model, scratch, "images", "--format", "labels,csv")
