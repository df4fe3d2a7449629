"""What release 0.2.0 stored, in format 1, still predicts, reports and resumes.

data/format1_runs.zip holds a phantom, a tiny CyC-PDAM config, and what 0.2.0 made of them: a finished run, one stopped
after step 3 of 6, and the output of `uda synthesize`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import uda
from uda import defaults
from uda.config.effects import is_under
from uda.config.files import as_plain, flatten, load_config
from uda.pipeline import format1
from uda.pipeline.keys import stage_keys
from uda.provenance.digests import fingerprint

DATA = Path(__file__).parent / "data"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(DATA / "format1_runs.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(defaults.DEFAULTS["TEACHER"], "A_LATER_SETTING", 3)


def test_a_model_file_computes_the_same():
    predictor = uda.load(DATA / "format1.safetensors", device="cpu")
    features = predictor.backend.model.extract(torch.linspace(0, 255, 3 * 32 * 32).view(1, 3, 32, 32))["p2"]
    assert features.mean((0, 2, 3)).tolist() == pytest.approx([-0.08892, 0.06064, -0.01664, 0.23293], abs=1e-4)
    assert (predictor.pixel_size, predictor.zoom_for(0.25), predictor.card.views) == (0.5, 1, 4)


def test_a_finished_run_predicts_reports_and_is_reused_whole(stored, cli):
    weights, scores = (Path("finished", name).read_bytes() for name in ("model.safetensors", "scores.json"))
    printed = cli("train", "--output", "finished", "--resume")
    assert "Reusing finished/model.safetensors" in printed
    assert "Reusing finished/predictions" in printed
    assert [weights, scores] == [Path("finished", name).read_bytes() for name in ("model.safetensors", "scores.json")]
    assert "another SEED" in cli("train", "--output", "finished", "--resume", "--seed", 1, status=1)
    cli("report", "finished", "stopped", "--output", "both.html")
    assert f"{json.loads(scores)['mean']['aji']:.3f}" in Path("both.html").read_text()
    cli("predict", "finished", "data/test", "--output", "again")
    assert uda.evaluate("finished/predictions/held_out_00.tif", "again/held_out_00.tif")["mean"]["aji"] > 0.9


def test_a_stopped_run_goes_on_from_its_step_with_all_its_stages(stored, cli):
    printed = cli("train", "--output", "stopped", "--resume")
    assert all(f"Reusing stopped/{stage}" in printed for stage in ("cyclegan", "synthesis", "inpainted"))
    assert "resuming after step 3 of 6" in printed
    resumed, unbroken = (load_file(f"{run}/model.safetensors") for run in ("stopped", "finished"))
    name = "roi_heads.box_head.fc1.weight"
    assert np.allclose(resumed[name], unbroken[name], atol=1e-3)


def test_a_config_and_synthetic_patches_are_taken_up(stored, cli):
    printed = cli("synthesize", "--config", "config.yaml", "--output", "synthesized", "--resume")
    assert printed.count("Reusing") == 2
    assert uda.train("new", config="finished/config.yaml")["images"].keys() == {"held_out_00", "held_out_01"}


def test_no_released_default_has_changed():
    # Keys leave out the settings that are at their default, and old model files lack the newer ones.
    released = {key: value for key, value in flatten(as_plain(load_config(None))) if is_under(key, format1.NAMES)}
    assert fingerprint(released) == "33ddae32d324018c"


@pytest.mark.parametrize(
    ("settings", "remade"),
    [
        ({"DATA.WORKERS": 2, "DATA.TEST": "other", "SYNTHESIS.RENDERER.MARGIN": 1, "TEACHER.START": 0.5}, []),
        ({"SOLVER.BASE_LR": 0.1, "INPUT.SIZE": 64}, ["training"]),
        ({"SYNTHESIS.PATCHES": 7}, ["patches", "training"]),
        ({"SYNTHESIS.CYCLEGAN.LR": 0.1}, ["synthesizer", "patches", "training"]),
    ],
)
def test_a_key_changes_only_with_what_its_stage_depends_on(settings, remade):
    before, after = (stage_keys(load_config("pdam/demo", each), {"source": "a"}) for each in ({}, settings))
    assert [name for name in before._fields if getattr(before, name)[0] != getattr(after, name)[0]] == remade
