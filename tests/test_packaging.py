import ast
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import save, three_blobs

ROOT = Path(__file__).parents[1]
LOWER = [
    "io",
    "datasets",
    "layers",
    "evaluation",
    "data",
    "synthesis",
    "modeling",
    "inference",
    "engine",
    "report",
    "workflow",
]
MAY_IMPORT = {
    "io": [],
    "datasets": ["io"],
    "layers": [],
    "evaluation": ["io", "datasets"],
    "data": ["io", "datasets"],
    "synthesis": ["io", "datasets", "data"],
    "modeling": ["layers"],
    "inference": ["io", "modeling"],
    "engine": LOWER[:8],
    "report": ["io", "datasets", "evaluation"],
    "workflow": LOWER,
}


def python(code, *arguments, **options):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_import_rules(package):
    imported = set()
    for path in (ROOT / "uda" / package).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {getattr(node, "module", None) or alias.name for alias in node.names}
    inner = {name.split(".")[1] for name in imported if name.startswith("uda.")}
    assert inner - {"errors", "console", "defaults"} <= {package, *MAY_IMPORT[package]}
    if package in LOWER[:4]:
        assert not [name for name in imported if name.startswith(("detectron2", "uda.defaults"))]


def test_without_torch_or_detectron2_evaluate_works_and_train_explains(tmp_path):
    mask = save(tmp_path / "a.tif", three_blobs())
    without = "import sys; sys.modules.update(torch=None, detectron2=None); from uda.cli import main; main()"
    assert "evaluate" in python(without, "--help").stdout
    assert "1.000" in python(without, "evaluate", mask, mask).stdout
    refusal = python(without, "train", "--output", tmp_path / "run")
    assert refusal.returncode == 1
    assert "conda-forge" in refusal.stderr
    assert "Traceback" not in refusal.stderr


def test_the_wheel_trains_and_predicts_elsewhere_with_its_own_configs(tiny, tiny_data, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    code = f"""
import uda, numpy
from uda.workflow.config import PROJECTS
uda.train("run", config={str(tiny)!r}, schedule=0.2)
print(PROJECTS, uda.load("run").predict(numpy.zeros((9, 9))).shape)
"""
    done = python(code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert done.stdout.endswith(f"{tmp_path / 'site/uda/projects'} (9, 9)\n"), done.stderr
    assert done.stderr == ""
