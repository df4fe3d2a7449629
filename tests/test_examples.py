import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
from helpers import same_weights

import uda
from uda.datasets.phantom import stained_phantom, write_phantom

ROOT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)


def test_the_extension_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python")[0], {})
    assert "alpha/FinestLevel" in json.loads(Path("run/training/curves.json").read_text())[-1]
    assert json.loads(Path("run/synthesis/stage.json").read_text())["result"]["contrast"] > 0.5


def test_the_method_in_the_docs_enters_a_study_and_its_model_needs_no_import(tmp_path):
    write_phantom(tmp_path / "data", count=2, size=128)
    (tmp_path / "my_method.py").write_text(blocks("python")[1])
    (tmp_path / "study.yaml").write_text(blocks("yaml")[0])
    command = [sys.executable, "-m", "uda", "study", "study.yaml", "--output", "out", "--schedule", "0.003"]
    subprocess.run(command, cwd=tmp_path, check=True)
    runs = {name: tmp_path / f"out/default/{name}/seed0" for name in ("plain", "entropy", "no-small")}
    assert json.loads((runs["entropy"] / "training/curves.json").read_text())[-1]["loss_own/TargetEntropy"] > 0
    assert not same_weights(runs["plain"], runs["entropy"])
    assert not same_weights(runs["plain"], runs["no-small"])
    assert uda.load(runs["entropy"] / "model.safetensors").predict(stained_phantom(np.random.default_rng(0))[0]).any()


def test_the_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["example", str(tmp_path)])
    runpy.run_path(ROOT / "examples/use_from_python.py")
    assert float(capsys.readouterr().out.split()[-1]) > 0.7


def test_the_demo_shows_that_adapting_pays(cli, tmp_path):
    printed = cli("demo", "--output", tmp_path, "--schedule", 0.6)
    before, after = re.search(r"data are synthetic.*\nbefore +(\S+).*\nafter +(\S+)", printed, re.DOTALL).groups()
    assert float(after) > max(float(before) + 0.3, 0.5)
    assert (tmp_path / "demo.png").exists()
