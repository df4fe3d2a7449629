import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from safetensors.numpy import save_file

from uda import UserError
from uda.evaluation.health import describe_health, read_health
from uda.studies.plan import plan_study
from uda.studies.tables import write_tables


def test_the_report_is_self_contained_and_escapes_names(trained, cli, tmp_path):
    other = shutil.copytree(trained, tmp_path / "<i>run")
    scores = json.loads((other / "scores.json").read_text())
    scores["images"]["<script>x"] = scores["mean"]
    (other / "scores.json").write_text(json.dumps(scores))
    cli("report", trained, other, "--output", tmp_path / "both.html")
    page = (tmp_path / "both.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "<script" not in page
    assert "<i>" not in page
    assert page.count("src=") == page.count('src="data:image/png') == 26


@pytest.mark.parametrize(
    ("coverage", "score", "verdict"),
    [(0, 0, "poor"), (0.3, 0.36, "doubtful"), (0.6, 0.72, "sound"), (1, 0.72, "sound")],
)
def test_health_comes_from_the_stored_parts_and_gains_nothing_by_covering_all_stain(tmp_path, coverage, score, verdict):
    parts = {"agreement": 0.8, "coverage": coverage, "purity": 0.9}
    (tmp_path / "health.json").write_text(json.dumps({"score": 0.72 * coverage, **parts}))
    assert read_health(tmp_path) == pytest.approx({"score": score, **parts})
    assert verdict in describe_health(read_health(tmp_path))


def test_study_tables_on_a_worked_example(tmp_path):
    runs = {}
    for row, seed, aji in (("base", 0, 0.4), ("base", 1, 0.5), ("=new | 50%", 0, 0.6), ("=new | 50%", 1, 0.8)):
        folder = runs["t", row, seed] = tmp_path / str(aji)
        (folder / "training").mkdir(parents=True)
        (folder / "training/stage.json").write_text(json.dumps({"result": {"seconds": 600 * aji}}))
        save_file({"a": np.zeros((100, 200)), "b": np.zeros(5000)}, folder / "model.safetensors")
        images = {"a": {"aji": aji - 0.1}, "b": {"aji": aji + 0.1}}
        (folder / "scores.json").write_text(json.dumps({"mean": {"aji": aji}, "images": images, "patients": {}}))
        (folder / "health.json").write_text(json.dumps({"agreement": aji**2}))
    _, markdown = write_tables(runs, "base", tmp_path)
    assert (
        r"| t | =new \| 50% | 2 | 0.700 ± 0.141 | +0.250 [+0.250, +0.250] | 0.500 ± 0.198 | 7.0 | 0.025 |" in markdown
    )
    assert "Spearman 1.00" in markdown
    assert r"50\%" in (tmp_path / "table.tex").read_text()
    table = pd.read_csv(tmp_path / "table.csv")
    assert table["row"].tolist() == ["base", "'=new | 50%"]
    assert table["aji"].tolist() == pytest.approx([0.45, 0.7])


def test_seeds_come_from_the_row_else_the_target_else_the_study(tiny, tmp_path):
    path = tmp_path / "study.yaml"
    study = {"config": str(tiny), "seeds": 2, "targets": {"a": {}, "b": {"seeds": [7]}}}
    path.write_text(yaml.safe_dump(study | {"rows": {"x": {}, "y": {"seeds": [3]}}}))
    plan = plan_study(path, None, 1).configs
    assert list(plan) == [("a", "x", 0), ("a", "x", 1), ("a", "y", 3), ("b", "x", 7), ("b", "y", 3)]
    assert [cfg.SEED for cfg in plan.values()] == [0, 1, 3, 7, 3]
    for wrong in ("0, 1", [], 0, [0.5]):
        path.write_text(yaml.safe_dump(study | {"rows": {"x": {"seeds": wrong}}}))
        with pytest.raises(UserError, match="`seeds` cannot be"):
            plan_study(path, None, 1)


def test_a_study_shares_stages_and_skips_what_is_finished(tiny, cli, tmp_path):
    rows = {"full": {}, "no inpainting": {"SYNTHESIS.INPAINT": False}}
    study = {
        "config": str(tiny),
        "settings": {"TEACHER.ROUNDS": 0, "SOLVER.MAX_ITER": 2},
        "rows": rows,
        "reference": "full",
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    command = ("study", tmp_path / "study.yaml", "--output", tmp_path / "out", "--jobs", 2)
    cli(*command)
    assert len(list(tmp_path.glob("out/stages/cyclegan-*/generator.safetensors"))) == 1
    assert (
        len({path.stat().st_ino for path in tmp_path.glob("out/default/*/seed0/cyclegan/generator.safetensors")}) == 1
    )
    made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/default/*/seed0/model.safetensors")}
    assert "no inpainting" in cli(*command)
    assert len(made) == 2
    assert all(path.stat().st_mtime_ns == time for path, time in made.items())
