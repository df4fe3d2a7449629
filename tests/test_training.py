import json
import shutil

import numpy as np
import pytest
from helpers import same_weights, save
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uda
from uda.config.files import load_config
from uda.datasets.phantom import stained_phantom
from uda.loading import model_file
from uda.objects.labels import read_labels
from uda.pipeline.inputs import prepare


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    uda.train(folder, config=str(tiny))
    return folder


def test_a_tiny_run_learns_to_find_nuclei_with_no_target_label(trained):
    scores = json.loads((trained / "scores.json").read_text())["mean"]
    assert scores["aji"] > 0.65
    assert scores["object_f1"] > 0.85


def test_the_health_check_tells_a_trained_model_from_an_untrained_one(trained, run):
    good, bad = (json.loads((each / "health.json").read_text())["score"] for each in (trained, run))
    assert good > 0.5 > 0.2 > bad


def test_the_saved_model_reproduces_the_logged_score(trained, cli, tmp_path):
    model = shutil.copy(model_file(trained), tmp_path)
    cli("predict", model, trained.parent / "test", "--output", tmp_path / "out", "--pixel-size", 0.25)
    assert (
        uda.evaluate(trained.parent / "test", tmp_path / "out")["images"]
        == json.loads((trained / "scores.json").read_text())["images"]
    )


def test_the_run_folder_and_its_curves(run):
    expected = {"config.yaml", "manifest.json", "model.safetensors", "scores.json", "report.html", "synthesis.png"}
    assert expected | {"cyclegan", "synthesis", "inpainted", "training"} <= {path.name for path in run.iterdir()}
    curves = EventAccumulator(str(run / "training/tensorboard")).Reload()
    assert {"loss_mask", "alpha/domain", "alpha/ImageLevel", "accuracy/InstanceLevel"} <= set(curves.Tags()["scalars"])
    assert [event.step for event in curves.Scalars("loss")] == list(range(1, 11))


def test_target_labels_change_nothing(run, tiny, tiny_data, tmp_path):
    target = shutil.copytree(tiny_data / "target", tmp_path / "target")
    (target / "masks").mkdir()
    (target / "masks/stained_00.png").write_bytes(b"not even an image")
    uda.train(tmp_path / "run", config=str(tiny), target=target, test=tiny_data / "source")
    assert same_weights(run, tmp_path / "run")


def test_a_finished_run_is_never_overwritten(run, tiny, tiny_data, cli, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    assert "already holds a run" in cli("train", "--config", tiny, "--output", copy, status=1)
    assert "another SEED" in cli("train", "--output", copy, "--resume", "--seed", 1, status=1)
    assert "other data" in cli("train", "--output", copy, "--resume", "--target", tiny_data / "test", status=1)
    assert "Reusing" in cli("train", "--output", copy, "--resume")
    assert same_weights(run, copy)


def test_only_stages_whose_inputs_are_unchanged_are_reused(run, tiny_data, cli, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "model.safetensors").unlink()
    printed = cli("train", "--output", copy, "--resume", "SOLVER.BASE_LR", 1e-4)
    assert all(f"Reusing {copy / stage}" in printed for stage in ("cyclegan", "synthesis", "inpainted"))
    assert not same_weights(run, copy)
    (copy / "model.safetensors").unlink()
    assert "Reusing" not in cli("train", "--output", copy, "--resume", "--target", tiny_data / "test")


def test_fine_tuning_on_corrected_geojson_starts_from_the_model(trained, cli, tmp_path):
    corrected = tmp_path / "corrected"
    shutil.copytree(trained.parent / "test/images", corrected / "images")
    cli("predict", trained, corrected, "--output", corrected / "masks", "--format", "geojson")
    settings = {"SOLVER.MAX_ITER": 8, "INPUT.SIZE": 96}
    scores = uda.train(
        tmp_path / "run", init=trained, source=corrected, test=trained.parent / "test", settings=settings
    )
    assert scores["mean"]["aji"] > 0.6
    assert not same_weights(trained, tmp_path / "run")
    assert uda.load(tmp_path / "run").pixel_size == 0.25


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        (
            "damformer/polyp_cpu",
            {"MODEL.ADAPTATION.LEVELS": ["ImageLevel", "SemanticLevel"], "TEACHER": {"ROUNDS": 1, "START": 0.7}},
        ),
        ("pcdf/polyp_cpu", {"MODEL.PCDF": {"SEPARABLE": True, "FUSE_PREDICTIONS": True, "PRUNE_BELOW": 0.3}}),
    ],
)
def test_semantic_models_learn_and_predict_at_the_inputs_size(config, settings, cli, tmp_path):
    rng = np.random.default_rng(0)
    for name in range(6):
        y, x = np.ogrid[:70, :90]
        mask = np.hypot(y - rng.uniform(20, 50), x - rng.uniform(20, 70)) < 18
        save(
            tmp_path / f"data/images/{name}.jpg",
            np.where(mask[..., None], (240, 160, 90), (120, 70, 70)).astype(np.uint8),
        )
        save(tmp_path / f"data/masks/{name}.png", mask)
    small = {"MODEL.ENCODER": {"NAME": "test_resnet", "PRETRAINED": False}, "INPUT.SIZE": 64, "TEST.VIEWS": 2}
    small["SOLVER"] = {"MAX_ITER": 60, "SOURCE_IMAGES": 3, "TARGET_IMAGES": 1, "BASE_LR": 1e-2}
    data = dict.fromkeys(("source", "target", "test"), tmp_path / "data")
    scores = uda.train(tmp_path / "run", config=config, settings=small | settings, **data)
    assert scores["mean"]["dice"] > 0.85
    cli("predict", tmp_path / "run", tmp_path / "data", "--output", tmp_path / "out", "--format", "labels,probability")
    assert read_labels(tmp_path / "out/0.tif").shape == (70, 90)
    assert uda.evaluate(tmp_path / "data", tmp_path / "out/probabilities", "semantic")["mean"] == pytest.approx(
        scores["mean"]
    )


@pytest.mark.parametrize(("shrink", "pixel_size", "zoom"), [(1, 0, 1), (2, 0, 2), (1, 0.26, 1), (1, 0.5, 2)])
def test_a_20x_target_is_enlarged_whether_or_not_it_says_so(tiny, tmp_path, shrink, pixel_size, zoom):
    save(tmp_path / "a.png", stained_phantom(np.random.default_rng(0), 300)[0][::shrink, ::shrink])
    data, _ = prepare(load_config(str(tiny), {"DATA.TARGET": tmp_path, "DATA.TARGET_PIXEL_SIZE": pixel_size}))
    assert data.target[0].pixels.shape[0] == 300 // shrink * zoom


def test_files_with_no_pixel_size_are_not_given_that_of_their_neighbours(tiny, tmp_path):
    pixels = stained_phantom(np.random.default_rng(0), 128)[0]
    save(tmp_path / "a.tif", pixels, resolution=(20_000, 20_000), resolutionunit="CENTIMETER")
    save(tmp_path / "b.png", pixels)
    with pytest.raises(uda.UserError, match=r"--target-pixel-size.*\n.*b\.png$"):
        prepare(load_config(str(tiny), {"DATA.TARGET": tmp_path}))
    data, _ = prepare(load_config(str(tiny), {"DATA.TARGET": tmp_path, "DATA.TARGET_PIXEL_SIZE": 0.5}))
    assert [len(image.pixels) for image in data.target] == [256, 256]
