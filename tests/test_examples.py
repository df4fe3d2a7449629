import json
import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_extension_in_the_docs(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    assert len(code.splitlines()) < 40
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert "alpha/FinestLevel" in json.loads(Path("run/training/curves.json").read_text())[-1]
    assert json.loads(Path("run/synthesis/stage.json").read_text())["result"]["contrast"] > 0.5


def test_the_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["example", str(tmp_path)])
    runpy.run_path(ROOT / "examples/use_from_python.py")
    assert "'aji_plus'" in capsys.readouterr().out


def test_the_demo_compares_before_with_after(cli, tmp_path):
    printed = cli("demo", "--output", tmp_path, "--schedule", 0.01)
    assert re.search(r"data are synthetic.*\nbefore +\d.*\nafter +\d", printed, re.DOTALL)
    assert (tmp_path / "demo.png").exists()
