"""`uda export`, judged by bioimage.io's own test and by the decoder that the package's card gives."""

import re
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import save

import uda
from uda.datasets.phantom import fluorescence_phantom, stained_phantom


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    uda.export_model("nuclei", path := tmp_path_factory.mktemp("export") / "model.zip")
    return path


def passes(path):
    summary = pytest.importorskip("bioimageio.core").test_model(path)
    return summary.status == "passed" or summary.format()


def decoded(path, pixels):
    with zipfile.ZipFile(path) as archive:
        graph, card, scope = archive.read("model.onnx"), archive.read("README.md").decode(), {}
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], scope)
    maps = onnxruntime.InferenceSession(graph).run(None, {"image": pixels[None]})[0][0]
    return scope["decode"](maps)


def test_the_package_passes_bioimageio_s_test(package):
    assert passes(package) is True


@pytest.mark.parametrize("lamp", [(1, 1, 1), (0.7, 0.6, 0.5)])
def test_plain_rgb_of_any_size_decodes_to_uda_s_nuclei(package, lamp):
    pixels = np.uint8(stained_phantom(np.random.default_rng(3), 256)[0][:201, :243] * lamp)
    scores = uda.evaluate(uda.load("nuclei").predict(pixels, 0.25), decoded(package, pixels))
    assert min(scores["aji"], scores["object_f1"]) > 0.93


def test_a_model_of_fluorescence_brings_its_stretch(tmp_path):
    save(tmp_path / "patient_x/a.png", fluorescence_phantom(np.random.default_rng(0))[0])
    uda.train(tmp_path / "patient_run", target=tmp_path / "patient_x", schedule=0.01)
    uda.export_model(tmp_path / "patient_run", tmp_path / "a.zip")
    assert passes(tmp_path / "a.zip") is True
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert b"scale_range" in archive.read("rdf.yaml")
        assert not any(b"patient_" in archive.read(name) for name in archive.namelist())


def test_a_model_of_format_2_is_exported(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / "data/format2.zip") as archive:
        model = archive.extract(next(name for name in archive.namelist() if name.endswith("model.onnx")), tmp_path)
    uda.export_model(model, tmp_path / "a.zip")
    assert passes(tmp_path / "a.zip") is True


def test_what_cannot_be_exported_is_named(cli, package, tmp_path):
    assert "--overwrite" in cli("export", "nuclei", "--output", package, status=1)
    weights = Path(uda.__file__).parent / "shipped/model.safetensors"
    assert "model.onnx" in cli("export", weights, "--output", tmp_path / "a.zip", status=1)
