"""The shipped model on other stains and scales, and adapting it."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import same_weights, save
from skimage import data as samples
from specimens import blurred, found_share, grain, ihc_phantom, light

import uda
from uda.datasets.phantom import fluorescence_phantom, phantom_labels, stained_phantom
from uda.evaluation.health import health_score
from uda.imaging.stains import Stains
from uda.measure.signals import mean_signals
from uda.objects.nuclei import Mosaic
from uda.pipeline import run as pipeline
from uda.segment.card import SHIPPED_FOLDER
from uda.synthesis.backgrounds import unguided_background
from uda.tasks import INSTANCE
from uda.trained.predictors import export_onnx


@pytest.fixture(scope="module")
def field():
    return stained_phantom(np.random.default_rng(5), 480)


def test_the_shipped_files_are_one_small_model(tmp_path):
    export_onnx(SHIPPED_FOLDER / "model.safetensors", tmp_path / "model.onnx")
    pixels = samples.immunohistochemistry()
    assert uda.evaluate(uda.load(tmp_path).predict(pixels), uda.load("nuclei").predict(pixels))["aji"] > 0.99
    assert sum(path.stat().st_size for path in SHIPPED_FOLDER.iterdir()) < 10e6
    with pytest.raises(uda.UserError, match="no such file"):
        uda.load("./nuclei")


def test_grey_he_and_fluorescence_are_segmented(nuclei, field):
    assert uda.evaluate(field[1], nuclei.predict(cv2.cvtColor(field[0], cv2.COLOR_RGB2GRAY)))["object_f1"] > 0.85
    glow, labels = fluorescence_phantom(np.random.default_rng(0), 300)
    assert uda.evaluate(labels, nuclei.predict(glow))["object_f1"] > 0.9
    told = uda.load("nuclei", stain="brightfield")
    assert [each.raster(glow).calibration.light.fluorescent for each in (nuclei, told)] == [True, False]
    assert uda.evaluate(labels, told.predict(glow))["object_f1"] < 0.8


@pytest.mark.parametrize("zoom", [0.5, 1.6, 140 / 18])
def test_any_magnification_with_no_pixel_size_gives_the_same_nuclei(nuclei, field, zoom):
    side = 200 if zoom > 4 else 480
    pixels, truth = (each[:side, :side] for each in field)
    found = nuclei.predict(cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else 2))
    assert found.max() == pytest.approx(nuclei.predict(pixels, 0.25).max(), rel=0.1)
    assert uda.evaluate(truth, cv2.resize(found, (side, side), interpolation=cv2.INTER_NEAREST_EXACT))["aji"] > 0.7


def test_the_command_says_what_it_chose_and_takes_a_diameter(field, cli, tmp_path):
    save(tmp_path / "in/20x.png", cv2.resize(field[0], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    save(tmp_path / "in/40x.png", field[0])
    printed = cli("predict", "nuclei", tmp_path / "in", "--output", tmp_path / "out")
    assert list(map(int, re.findall(r"about (\d+) px wide, in H&E", printed))) == pytest.approx([9, 18], abs=1)
    cli("predict", "nuclei", tmp_path / "in/40x.png", "--output", tmp_path / "wrong", "--diameter", 200)
    assert tifffile.imread(tmp_path / "wrong/40x.tif").max() < tifffile.imread(tmp_path / "out/40x.tif").max() / 2
    coarse = ("--output", tmp_path / "coarse", "--pixel-size", 4)
    assert "8 times off" in cli("predict", "nuclei", tmp_path / "in", *coarse, status=1)


def test_a_model_whose_target_stated_no_pixel_size_still_uses_a_slides(tiny, tmp_path):
    uda.train(tmp_path, config=str(tiny), schedule=0.1, settings={"DATA.TARGET_ZOOM": 1})
    assert [uda.load(tmp_path).zoom_for(size) for size in (None, 0.25, 0.5)] == [1, 1, 2]


@pytest.mark.parametrize(("count", "brightness"), [(1, 60), (6, 5)])
def test_few_and_faint_fluorescent_nuclei_are_found(nuclei, count, brightness):
    rng, labels = np.random.default_rng(0), np.zeros((1024, 1024), np.int32)
    for value in range(1, count + 1):
        cv2.ellipse(labels, (140 * value, 900 - 130 * value), (13, 10), 30 * value, 0, 360, value, cv2.FILLED)
    noise = rng.normal(0, 10, labels.shape)
    found = nuclei.predict(np.uint16(400 + noise + cv2.GaussianBlur(10.0 * brightness * (labels > 0), (0, 0), 1)))
    assert uda.evaluate(labels, found)["object_f1"] == 1
    assert not nuclei.predict(np.uint16(400 + noise)).any()


@pytest.mark.parametrize("radius", [5, 6])
def test_the_small_bright_nuclei_of_dying_cells_are_not_taken_for_dust(nuclei, radius):
    labels, condensed = phantom_labels(np.random.default_rng(0), 320, 11, 30), np.zeros((320, 320), np.int32)
    labels[:80] = 0
    for value in range(1, 7):
        cv2.circle(condensed, (48 * value - 10, 30 + 10 * (value % 2)), radius, value, cv2.FILLED)
    glow = cv2.GaussianBlur(
        110.0 * (labels > 0) * (1 + 0.1 * grain(labels.shape, 1.5)) + 250 * (condensed > 0), (0, 0), 1.3
    )
    assert found_share(condensed, nuclei.predict(np.uint8(4 + glow), 0.25)) == 1


@pytest.mark.parametrize("seed", range(3))
def test_dim_angular_nuclei_are_not_taken_for_scraps_of_a_smear(nuclei, seed):
    rng, labels = np.random.default_rng(seed), np.zeros((500, 500), np.int32)
    for value, centre in enumerate(np.mgrid[50:500:100, 50:500:100].reshape(2, -1).T, 1):
        cv2.fillConvexPoly(labels, cv2.convexHull(np.int32(centre + rng.uniform(-15, 15, (14, 2)))), value)
    glow = np.where(labels % 4 == 1, 240, 70) * (labels > 0) * (1 + 0.12 * grain(labels.shape, 1.3))
    assert found_share(labels, nuclei.predict(np.uint8((4 + blurred(glow, 1.3)).clip(0, 255)), 0.25)) > 0.95


@pytest.mark.parametrize("ink", [(1.9, 0.5, 0.7), (1.8, 1.2, 0.3), (1.5, 1.5, 1.5)])
def test_marker_ink_holds_no_nuclei(nuclei, ink):
    y, x = np.indices((300, 300))
    stroke = cv2.GaussianBlur(np.float64(np.abs(y + 0.5 * x - 220) < 80), (0, 0), 5)
    assert not nuclei.predict(light((stroke * (1 + 0.25 * grain(y.shape, 8)).clip(0.1))[..., None] * ink)).any()


def test_heavy_pigment_on_pale_he_is_no_dab_and_no_nuclei(nuclei, real_data):
    pixels, noise = cv2.imread(str(real_data / "tnbc/Slide_07/07_1.png"))[..., ::-1], grain((512, 512), 3)
    granules = cv2.GaussianBlur(np.float64(noise > np.percentile(noise, 92)), (0, 0), 1)
    result = nuclei.segment(np.uint8(pixels * np.exp(-granules[..., None] * (0.5, 0.9, 1.4))))
    assert (result.summary()["stain"][0], len(result)) == ("he", pytest.approx(len(nuclei.segment(pixels)), rel=0.25))


def test_a_fold_and_dust_hold_no_nuclei(nuclei):
    y, x = np.indices((300, 300))
    fold = cv2.GaussianBlur(np.float64(np.abs(y - 0.4 * x - 60) < 18), (0, 0), 2)
    density = ((0.4 + 0.08 * grain(y.shape, 3)) * (1 + 3 * fold))[..., None] * (0.3, 1, 0.4)
    for corner in ((40, 220), (200, 260)):
        cv2.fillPoly(density, [np.int32([(0, 0), (14, 3), (9, 7), (17, 16), (2, 10)]) + corner], (3, 3, 3))
    assert not nuclei.predict(light(density), 0.25).any()


def test_brown_nuclei_are_found_before_and_after_adapting_and_membranes_are_not(nuclei, cli, tmp_path):
    for seed in range(3):
        save(tmp_path / f"target/{seed}.png", ihc_phantom(seed)[0])
    uda.train(tmp_path / "run", target=tmp_path / "target", schedule=0.06)
    record = json.loads((tmp_path / "run/training/stage.json").read_text())["result"]
    assert (record["target"]["stains"], record["rejected"]) == ({"ihc": 3}, False)
    assert record["kept"]["brown"] > 0.9
    assert "before and after" in (tmp_path / "run/report.html").read_text()
    (pixels, labels, brown), (ringed, blue, _) = ihc_phantom(7), ihc_phantom(8, membranes=True)
    for model in (nuclei, uda.load(tmp_path / "run")):
        found = model.predict(pixels)
        assert min(found_share(labels * brown, found), found_share(labels * ~brown, found)) > 0.9
        assert uda.evaluate(blue, model.predict(ringed))["object_f1"] > 0.85
    cli("predict", "nuclei", save(tmp_path / "a.png", pixels), "--output", tmp_path / "out", "--format", "csv")
    assert (pd.read_csv(tmp_path / "out/a.csv")["dab"] > 0.3).sum() == pytest.approx(len(set(labels[brown])), abs=1)


def test_a_run_that_loses_nuclei_keeps_the_model_that_it_started_from(field, tmp_path, monkeypatch, capsys):
    finished = pipeline.finished

    def blinded(model, *rest):
        model.network.head[0].bias.data -= 50
        return finished(model, *rest)

    monkeypatch.setattr(pipeline, "finished", blinded)
    uda.train(tmp_path / "run", target=save(tmp_path / "a.png", field[0]), schedule=0.002)
    assert "keeps the model that it started from" in capsys.readouterr().out
    assert same_weights(tmp_path / "run", Path(SHIPPED_FOLDER))


def test_rightly_empty_tiles_do_not_count_against_health(nuclei, field):
    stroma = light(((0.5 + 0.1 * grain((300, 300), 4))[..., None]) * (0.1, 1, 0.2))
    parts = [INSTANCE.health(nuclei, pixels, Stains("he")) for pixels in (field[0], stroma)]
    assert health_score(parts) == health_score(parts[:1])
    assert health_score(parts)["score"] > 0.5


def test_brown_cytoplasm_does_not_count_against_health_but_missed_brown_nuclei_do(nuclei):
    raster = nuclei.raster(samples.immunohistochemistry())
    assert health_score([INSTANCE.health(nuclei, raster.whole(), raster.calibration.stains)])["score"] > 0.5

    class BlindToBrown:
        def find_nuclei(self, raster, zoom):
            found, mosaic = nuclei.find_nuclei(raster, zoom).whole(), Mosaic(raster.shape)
            mosaic.add(0, found.only(mean_signals(found, raster)["dab"] < 0.2))
            return mosaic

    raster = nuclei.raster(ihc_phantom(0)[0])
    sound, blind = (
        INSTANCE.health(each, raster.whole(), raster.calibration.stains) for each in (nuclei, BlindToBrown())
    )
    assert blind["coverage"] < sound["coverage"] - 0.15


@pytest.mark.parametrize(("spec", "least"), [("kumar:train", 0.54), ("dapi:train", 0.7)])
def test_the_shipped_model_on_real_images(real_data, cli, tmp_path, spec, least):
    cli("predict", "nuclei", spec, "--output", tmp_path)
    assert uda.evaluate(spec, tmp_path)["mean"]["aji"] > least


def test_glands_are_not_taken_for_large_nuclei(nuclei):
    areas = nuclei.segment(samples.immunohistochemistry()).table()["area_px"]
    assert len(areas) > 50
    assert 50 < areas.median() < 300


@pytest.mark.parametrize("seed", range(6))
def test_blotches_of_ink_are_not_taken_for_large_nuclei(nuclei, seed):
    y, x = np.indices((400, 400))
    stroke = cv2.GaussianBlur(np.float64(np.abs(y - 0.3 * x - 140) < 70), (0, 0), 4)
    ink = light((stroke * (1 + 0.3 * grain(y.shape, 7, seed)).clip(0.1))[..., None] * (1.4, 1.4, 1.4))
    assert np.mean(nuclei.predict(ink) > 0) < 0.01


def test_dim_fluorescent_nuclei_beside_saturated_ones_are_erased_from_the_backgrounds():
    labels = phantom_labels(np.random.default_rng(0), 256, 11, 30)
    glow = np.where(labels % 5 == 1, 255, np.where(labels > 0, 90, 12)).astype(np.uint8)
    erased = unguided_background(np.dstack([255 - glow] * 3), Stains("fluorescence")).pixels
    assert np.mean(erased[labels > 0] > 225) > 0.98
