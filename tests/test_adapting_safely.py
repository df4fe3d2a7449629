"""What keeps adapting from doing harm: its guard, its schedule, the check of corrections, and dots."""

import json

import cv2
import numpy as np
import pytest
from helpers import save
from label_writers import box, text
from safetensors.numpy import load_file
from skimage import data as samples

import uda
from uda.data.dots import Dots, dotted
from uda.data.patches import Patch
from uda.datasets.named import find_dataset
from uda.datasets.phantom import stained_phantom
from uda.imaging.rasters import prepared
from uda.imaging.readers import read_stored
from uda.objects.labels import read_labels
from uda.objects.nuclei import Nuclei
from uda.objects.runs import Runs
from uda.pipeline import run as pipeline
from uda.pipeline.comparison import harms, new_mistakes
from uda.results.corrections import write_corrections
from uda.segment.card import SHIPPED_FOLDER
from uda.trained.kinds import DENSE_KIND
from uda.trained.model_file import save_model


def discs(centres, values=None):
    labels = np.zeros((200, 400), np.int32)
    for index, centre in enumerate(centres):
        cv2.circle(labels, centre, 9, values[index] if values else index + 1, cv2.FILLED)
    return labels


def test_the_guard_counts_false_and_merged_nuclei():
    row = [(20 + 18 * index, 40) for index in range(20)]
    tiles = [Patch(np.where(discs(row)[..., None] > 0, (80, 40, 120), (245, 225, 240)).astype(np.uint8))]

    def mistakes(after):
        return new_mistakes(tiles, *([Nuclei(Runs.of(each), np.ones(each.max()))] for each in (discs(row), after)))

    assert mistakes(discs(row)) == {"false": 0, "merged": 0}
    invented = mistakes(discs(row + [(x, 150) for x, _ in row[:10]]))
    joined = mistakes(discs(row, [1, 1, 2, 2, 3, 3, 4, 4, *range(5, 17)]))
    assert (invented, joined) == ({"false": pytest.approx(1 / 3), "merged": 0}, {"false": 0, "merged": 0.4})
    assert [harms({"pale": 0.9}, each) for each in (invented, joined)] == [
        ["outlined what holds no stain"],
        ["merged nuclei"],
    ]


def test_one_small_crop_gets_a_short_schedule_and_leaves_the_model_as_good(tmp_path):
    pixels, labels = stained_phantom(np.random.default_rng(0), 400)
    uda.train(tmp_path / "run", target=save(tmp_path / "crop.png", pixels[:96, :96]), target_pixel_size=0.25)
    assert json.loads((tmp_path / "run/training/stage.json").read_text())["result"]["steps"] < 10
    before, after = (
        uda.evaluate(labels, uda.load(each).predict(pixels))["aji"] for each in ("nuclei", tmp_path / "run")
    )
    assert after > before - 0.01


def test_corrections_that_leave_most_nuclei_out_are_named_before_training(cli, tmp_path):
    pixels, labels = stained_phantom(np.random.default_rng(0), 300)
    for name, kept in (("whole", labels), ("few", labels * (labels <= 8))):
        write_corrections(tmp_path / name, "a", pixels, kept, [np.array(box(10, 10, 290, 290))], 0.25, False)
    sheet = ("--sheet", tmp_path / "sheet.png")
    assert "No problems" in cli("data", "check", tmp_path / "whole", *sheet)
    assert "are not outlined" in cli("data", "check", tmp_path / "few", *sheet, status=1)
    command = ("train", "--labelled", tmp_path / "few", "--output", tmp_path / "run", "--schedule", 0.001)
    assert "are not outlined" in cli(*command, status=1)
    assert not (tmp_path / "run").exists()
    cli(*command, "DATA.CHECK_LABELLED", False)


def test_an_images_dots_are_painted_where_they_lie_in_a_patch_of_it(tmp_path):
    image = save(tmp_path / "images/a.png", np.zeros((100, 200), np.uint8))
    text(tmp_path / "masks/a.geojson", {"type": "MultiPoint", "coordinates": [[110, 40], [30, 70], [190, 5]]})
    patch = Patch(np.zeros((128, 256, 3), np.uint8), place=(image, (10, 20, 74, 148)))  # at twice the scale
    shown = Dots(find_dataset(str(tmp_path))).on(patch)
    assert cv2.connectedComponentsWithStats(shown[..., 1].copy())[3][1:].tolist() == [[180, 60], [20, 120]]
    assert not patch.pixels.any()


def test_a_model_that_learnt_with_dots_outlines_better_when_it_is_shown_them(real_data):
    sample, model = find_dataset("consep:train", real_data).samples[0], uda.load("nuclei")
    patch = Patch(model.raster(read_stored(sample.image).pixels).whole(), read_labels(sample.mask))
    plain, guided = (
        uda.evaluate(patch.labels, model.find_nuclei(prepared(each.pixels), 1.0).labels())["aji"]
        for each in (patch, dotted(np.random.default_rng(0), patch))
    )
    assert guided > plain + 0.05


def test_training_dots_lie_on_most_nuclei_and_nowhere_else():
    labels = discs([(20 + 40 * column, 20 + 40 * row) for row in range(5) for column in range(10)])
    patch = dotted(np.random.default_rng(0), Patch(np.zeros((200, 400, 3), np.uint8), labels))
    marked = np.unique(labels[patch.pixels.any(axis=2)])
    assert marked.min() > 0
    assert 35 < len(marked) < 50


def test_the_saved_weights_keep_a_share_of_the_start_and_all_its_statistics(tmp_path):
    target = save(tmp_path / "crop.png", stained_phantom(np.random.default_rng(0), 96)[0])
    for share in (0, 0.25):
        uda.train(tmp_path / str(share), target=target, schedule=0.002, settings={"SOLVER.KEPT_OF_START": share})
    folders = (SHIPPED_FOLDER, tmp_path / "0", tmp_path / "0.25")
    start, trained, kept = (load_file(each / "model.safetensors")["network.head.0.weight"] for each in folders)
    assert not np.allclose(start, trained)
    assert np.allclose(kept, 0.25 * start + 0.75 * trained, atol=1e-6)
    start, trained = (load_file(each / "model.safetensors") for each in folders[:2])
    statistics = [name for name in start if ".running_" in name]
    assert len(statistics) > 20
    assert all(np.array_equal(start[name], trained[name]) for name in statistics)
    assert not np.array_equal(start["network.stem.1.weight"], trained["network.stem.1.weight"])


@pytest.mark.parametrize("drift", [-0.6, 0.6])
def test_outlines_that_have_drifted_get_their_areas_back(nuclei, tmp_path, monkeypatch, drift):
    pixels, finished = samples.immunohistochemistry()[:384, :384], pipeline.finished

    def mean_area(model):
        return model.segment(pixels, pixel_size=0.25).table()["area_px"].mean()

    def drifted(*arguments):
        model, cfg = finished(*arguments)
        DENSE_KIND.widen(model, drift)
        save_model(tmp_path / "drifted.safetensors", model, cfg)
        return model, cfg

    monkeypatch.setattr(pipeline, "finished", drifted)
    target = save(tmp_path / "a.png", pixels)
    uda.train(tmp_path / "run", target=target, target_pixel_size=0.25, schedule=0.001)
    assert mean_area(uda.load(tmp_path / "drifted.safetensors")) != pytest.approx(mean_area(nuclei), rel=0.05)
    assert mean_area(uda.load(tmp_path / "run")) == pytest.approx(mean_area(nuclei), rel=0.015)
