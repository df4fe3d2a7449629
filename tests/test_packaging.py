import ast
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import save, three_blobs

ROOT = Path(__file__).parents[1]
# A package may import those before it, in its own wing or in the first.
USING = ["io", "imaging", "objects", "provenance", "datasets", "segment", "measure", "export", "results"]
USING += ["evaluation", "tasks", "report", "batch"]
TRAINING = ["config", "layers", "data", "synthesis", "modeling", "trained", "engine", "pipeline", "classes", "studies"]
SHARED = ["errors", "console", "cores", "memory"]
ON_DETECTRON2 = ("uda/modeling/detectron/", "uda/trained/detectron.py")


def python(code, *arguments, **options):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, **options)


def without(*modules):
    return f"import sys; sys.modules.update(dict.fromkeys({modules})); from uda.cli import main; main()"


def imports_of(nodes):
    statements = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    return {getattr(node, "module", None) or alias.name for node in statements for alias in node.names}


def test_every_package_has_its_place():
    assert {path.parent.name for path in ROOT.glob("uda/*/__init__.py")} == {*USING, *TRAINING, "cli", "viewer"}


@pytest.mark.parametrize("package", USING + TRAINING)
def test_import_rules(package):
    order = [*SHARED, *USING, "defaults", "loading", *TRAINING]
    for path in (ROOT / "uda" / package).rglob("*.py"):
        tree = ast.parse(path.read_text())
        imported = imports_of(ast.walk(tree))
        inner = {name.split(".")[1] for name in imported if name.startswith("uda.")}
        assert inner <= set(order[: order.index(package) + 1]), path
        if package in USING:
            assert not {name.split(".")[0] for name in imported} & {"torch", "fvcore", "detectron2"}, path
        if not path.relative_to(ROOT).as_posix().startswith(ON_DETECTRON2):
            assert not [name for name in imports_of(tree.body) if "detectron" in name], path


def test_without_torch_a_model_predicts_and_train_explains(dense, tmp_path):
    plain, mask = (
        without("torch", "detectron2", "fvcore", "safetensors", "onnx"),
        save(tmp_path / "a.tif", three_blobs()),
    )
    assert "1.000" in python(plain, "evaluate", mask, mask).stdout
    assert python(plain, "report", dense, "--output", tmp_path / "report.html").returncode == 0
    # These take longer to import than an image takes to segment.
    quick = without("torch", "pandas", "matplotlib", "openslide", "scipy.sparse", "scipy.ndimage", "skimage.color")
    done = python(
        quick, "predict", dense, dense.parent / "test", "--output", tmp_path, "--format", "labels,csv,overlay"
    )
    assert "2 of 2 inputs" in done.stdout, done.stderr
    for arguments in (("train",), ("predict", dense / "model.safetensors", mask)):
        refusal = python(plain, *arguments, "--output", tmp_path / "run")
        assert refusal.returncode == 1
        assert ".[train]" in refusal.stderr
        assert "Traceback" not in refusal.stderr


def test_without_detectron2_the_default_recipe_trains_and_the_others_explain(dense, tiny_data, tmp_path):
    bare = without("detectron2", "timm", "torchvision", "transformers")
    target = ("--target", tiny_data / "target", "--schedule", "0.002")
    done = python(bare, "train", "--init", dense, *target, "--output", tmp_path / "run")
    assert (tmp_path / "run/model.onnx").exists(), done.stderr
    assert "conda-forge" in python(bare, "train", "--config", "pdam/demo", "--output", tmp_path / "other").stderr


def test_the_wheel_trains_and_predicts_elsewhere_with_its_own_configs(tiny, tiny_data, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    code = f"""
import uda, numpy
from uda.config.files import PROJECTS
uda.train("run", config={str(tiny)!r}, schedule=0.2)
print(PROJECTS, uda.load("run").predict(numpy.zeros((9, 9))).shape)
"""
    done = python(code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert done.stdout.endswith(f"{tmp_path / 'site/uda/projects'} (9, 9)\n"), done.stderr
    assert done.stderr == ""
