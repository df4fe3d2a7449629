"""What release 0.3.0 stored, in format 2, opens whole.

data/format2.zip holds a phantom and what 0.3.0 made of it: a finished run of a tiny dense model, a run that adapts it
and was stopped after step 6 of 10, the weights with which that run ends, and a results folder. Two commands with
different options wrote that folder, and one of their inputs is damaged. Most pictures are left out.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import uda

MEANS = [1.8254, -0.1515, -0.0862, -0.0362]  # of the maps that 0.3.0 computed


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parent / "data/format2.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    register = Path("results/.uda/.inputs")
    register.write_text(register.read_text().replace("/study", tmp_path.as_posix()))


@pytest.mark.parametrize("name", ["model.onnx", "model.safetensors"])
def test_a_model_file_computes_the_same(name):
    predictor = uda.load(Path("finished", name), device="cpu")
    pixels = (np.arange(32 * 32 * 3).reshape(32, 32, 3) * 7 % 251).astype(np.uint8)
    assert predictor.backend.network(pixels).mean((1, 2)).tolist() == pytest.approx(MEANS, abs=1e-3)
    assert (predictor.pixel_size, predictor.card.score_threshold, predictor.card.mask_threshold) == (0.25, 0.6, 0.55)


def test_a_finished_run_predicts_reports_and_is_reused_whole(cli):
    files = [Path("finished", name) for name in ("model.safetensors", "model.onnx", "scores.json")]
    before = [path.read_bytes() for path in files]
    printed = cli("train", "--output", "finished", "--resume")
    assert all(f"Reusing {Path('finished', name)}" in printed for name in ("model.safetensors", "predictions"))
    assert [path.read_bytes() for path in files] == before
    cli("report", "finished", "stopped", "--output", "both.html")
    assert f"{json.loads(before[-1])['mean']['aji']:.3f}" in Path("both.html").read_text("utf-8")
    cli("predict", "finished", "data/test", "--output", "again", "--pixel-size", 0.25)
    assert uda.evaluate("finished/predictions/held_out_00.tif", "again/held_out_00.tif")["mean"]["aji"] > 0.9


def test_a_stopped_run_goes_on_from_its_step(cli):
    printed = cli("train", "--output", "stopped", "--resume")
    assert f"Reusing {Path('stopped/synthesis')}" in printed
    assert "resuming after step 6 of 10" in printed
    resumed, unbroken, start = (load_file(f"{run}/model.safetensors") for run in ("stopped", "unbroken", "finished"))
    kernels = [name for name in start if start[name].ndim == 4]
    off, moved = (sum(np.abs(run[name] - unbroken[name]).sum() for name in kernels) for run in (resumed, start))
    assert off < moved / 2


def test_a_results_folder_keeps_its_rows_and_files_until_they_are_made_again(cli):
    figures = ["image", "region", "nuclei", "tissue_mm2", "error"]
    before, nuclei = pd.read_csv("results/summary.csv")[figures], Path("results/a.csv").read_bytes()
    shutil.rmtree("slides/p1")
    cli("predict", "nuclei", "data/test/images/held_out_00.png", "--output", "results")
    table = pd.read_csv("results/summary.csv")
    kept = table[~table["image"].isin(["held_out_00.png", "c.png"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(kept[figures], before[before["image"] != "c.png"].reset_index(drop=True))
    assert kept["image"].tolist() == ["b.png", "b.png", "p1/a.png", "p1/a.png", "torn.png"]
    assert kept["options"][:4].str.contains("did not record").all()
    assert table.set_index("image").loc["c.png", "nuclei"] == 7  # which 0.3.0 had blanked
    assert Path("results/a.csv").read_bytes() == nuclei

    again = ("predict", "nuclei", "slides/b.png", "--output", "results", "--region", "left.geojson")
    assert "done before" not in cli(*again, "--pixel-size", 0.25)
    after = pd.read_csv("results/summary.csv")
    assert after["image"].tolist() == table["image"].tolist()
    assert after["options"][0].endswith("--pixel-size 0.25 --region left.geojson")
