"""Classes: learnt from a few dots, and in every output."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
from cell_specimens import glowing, graded, save_plex, sheet, stained
from class_specimens import NAMES, two_kinds, write_dots
from helpers import save
from PIL import Image
from scipy.spatial import KDTree
from slide_writer import write_slide

import uda
from uda.batch.marks import Marks
from uda.classes.batches import Pool
from uda.classes.fields import Field, fields_of
from uda.classes.fitting import prevalence_logits
from uda.imaging.rasters import open_raster
from uda.measure.lens import Lens

FORMULA = "=small<b>"  # a name that must stay text


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked")
    for seed in range(3):
        pixels, _, centres, kinds = two_kinds(seed)
        save(folder / f"images/patient{seed}.png", pixels)
        write_dots(
            folder / f"masks/patient{seed}.geojson", centres[::4], np.array(["large", FORMULA])[kinds[::4]].tolist()
        )
    return folder


@pytest.fixture(scope="module")
def run(marked, tmp_path_factory):
    uda.train(folder := tmp_path_factory.mktemp("run"), classes=marked, source_pixel_size=0.25, schedule=0.06)
    return folder


def at_truth(table, centres):
    return table.iloc[KDTree(table[["x_px", "y_px"]]).query(centres)[1]]


def test_a_few_dots_teach_classes_that_reach_every_output(cli, run, tmp_path):
    pixels, labels, centres, kinds = two_kinds(7)
    names, formats = np.array(["large", FORMULA])[kinds], "labels,csv,parquet,geojson,coco,summary,overlay,h5ad"
    options = ("--classes", run, "--pixel-size", 0.25, "--format", formats)
    cli("predict", "nuclei", save(tmp_path / "true/images/a.png", pixels), "--output", tmp_path / "out", *options)
    table, row = pd.read_parquet(tmp_path / "out/a.parquet"), pd.read_csv(tmp_path / "out/summary.csv").iloc[0]
    assert np.mean(at_truth(table, centres)["class"] == names) > 0.95
    assert table["class_probability"].between(0.5, 1).all()
    assert (
        pd.read_csv(tmp_path / "out/a.csv")["class"].tolist() == table["class"].replace(FORMULA, f"'{FORMULA}").tolist()
    )
    for name, count in table["class"].value_counts().items():
        assert (row[f"nuclei_{name}"], row[f"per_mm2_{name}"]) == (count, pytest.approx(count / row["tissue_mm2"]))
    given = [
        each["properties"]["classification"]
        for each in json.loads((tmp_path / "out/a.geojson").read_text())["features"]
    ]
    assert [each["name"] for each in given] == table["class"].tolist()
    found, overlay = (np.array(Image.open(tmp_path / "out" / name)) for name in ("a.tif", "overlays/a.png"))
    assert all(each["color"] in overlay[found == value].tolist() for value, each in enumerate(given, 1))
    assert len({tuple(each["color"]) for each in given}) == 2
    coco = json.loads((tmp_path / "out/a.json").read_text())
    assert [coco["categories"][each["category_id"] - 1]["name"] for each in coco["annotations"]] == table[
        "class"
    ].tolist()
    assert "<b>" not in (tmp_path / "out/summary.html").read_text() and str(run.parent) not in row["options"]
    assert (
        pytest.importorskip("anndata").read_h5ad(tmp_path / "out/cells.h5ad").obs["class"].tolist()
        == table["class"].tolist()
    )

    save(tmp_path / "true/masks/a.png", labels)
    (tmp_path / "true/classes").mkdir()
    pd.DataFrame({"id": np.arange(len(names)) + 1, "class": names}).to_csv(tmp_path / "true/classes/a.csv", index=False)
    scores = uda.evaluate(tmp_path / "true", tmp_path / "out")
    assert min(scores["pooled"]["mean_f1"], scores["mean"]["object_f1"]) > 0.95
    uda.measure_labels(
        tmp_path / "true/images", tmp_path / "out", tmp_path / "again", "parquet", classes=run, pixel_size=0.25
    )
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "again/a.parquet"), table.drop(columns="score"))


def test_the_report_has_held_out_marks_and_unmarked_nuclei_to_go_on_with(marked, run):
    scores = json.loads((run / "scores.json").read_text())
    assert (scores["held_out"], scores["matched"], scores["accuracy"] > 0.9) == (["patient2"], 16, True)
    assert "=small&lt;b&gt;" in (run / "report.html").read_text()
    points = [
        each["geometry"]["coordinates"]
        for each in json.loads((run / "to_mark/patient0.geojson").read_text())["features"]
    ]
    distances, nearest = KDTree(two_kinds(0)[2]).query(points)
    assert distances.max() < 3 and (nearest % 4).all()
    assert not any(b"patient" in (run / name).read_bytes() for name in ("classes.onnx", "classes.safetensors"))


def test_a_finished_run_is_kept_and_resumes_to_the_same_file(cli, marked, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    command = ("train", "--classes", marked, "--output", copy, "--source-pixel-size", 0.25, "--schedule", 0.06)
    assert "as --classes" in cli("predict", run, marked, "--output", tmp_path / "out", status=1)
    assert "already holds a run" in cli(*command, status=1)
    assert "other marks or settings" in cli(*command, "--resume", "RATE", 0.1, status=1)
    assert "does not go with --classes" in cli(*command, "--labelled", marked, status=1)
    (copy / "classes.onnx").unlink()
    shutil.rmtree(next(copy.glob("training/*/last")))
    cli(*command, "--resume")
    assert (copy / "classes.onnx").read_bytes() == (run / "classes.onnx").read_bytes()


@pytest.mark.parametrize("pixel_size", [0.25, 0.37])
def test_classes_do_not_depend_on_tile_seams(pixel_size, tmp_path, monkeypatch):
    pixels, labels, *_ = two_kinds(1, 924)
    files = save(tmp_path / "a.png", pixels), save(tmp_path / "labels.tif", labels)
    uda.measure_labels(*files, tmp_path / "whole", "parquet", classes="he", pixel_size=pixel_size)
    monkeypatch.setattr("uda.objects.given.TILE", 200)
    uda.measure_labels(*files, tmp_path / "tiled", "parquet", classes="he", pixel_size=pixel_size)
    whole, tiled = (
        pd.read_parquet(tmp_path / name / "a.parquet").set_index("id").sort_index() for name in ("whole", "tiled")
    )
    assert tiled["class_probability"].to_numpy() == pytest.approx(whole["class_probability"], abs=2e-3)


def test_the_true_shares_of_classes_are_found_from_even_odds():
    rng = np.random.default_rng(0)
    values = rng.normal(np.where(rng.random(5000) < 0.1, 1, -1))
    odds = 1 / (1 + np.exp(np.outer(values, (2, -2))))
    assert np.exp(prevalence_logits(odds)) / 2 == pytest.approx([0.9, 0.1], abs=0.03)


def test_he_needs_no_torch_and_refuses_other_stains(cli, tmp_path):
    path = save(tmp_path / "a.png", two_kinds(0)[0])
    code = (
        f"import sys, uda; r = uda.load('nuclei').segment({str(path)!r}, classes='he'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
    write_slide(tmp_path / "ihc.svs", side=600)
    said = cli("predict", "nuclei", tmp_path / "ihc.svs", "--output", tmp_path / "out", "--classes", "he", status=1)
    assert "it is IHC, but these classes are for H&E" in said
    assert "no classifier" in cli("predict", "nuclei", path, "--output", tmp_path, "--classes", tmp_path, status=1)


def test_positivity_is_given_for_each_class(tmp_path):
    nuclei, cells, centres = sheet(3, (352, 352))
    names, grades = np.array(NAMES)[(centres[:, 1] > 176) * 1], np.arange(len(centres)) % 4
    save(tmp_path / "in/a.png", stained(*np.pad(graded(nuclei, cells, grades, "nucleus"), ((0, 0), (0, 0), (0, 80)))))
    write_dots(tmp_path / "in/a.geojson", centres[:, ::-1], names.tolist())
    uda.train(tmp_path / "run", classes=tmp_path / "in", schedule=0.03)
    result = uda.load("nuclei").segment(tmp_path / "in/a.png", classes=tmp_path / "run", positive="0.2,0.4,0.6")
    table, row = result.table(), result.summary().iloc[0]
    for name, own in table.groupby("class"):
        assert row[f"percent_positive_{name}"] == pytest.approx(100 * own["positive"].mean())
        assert row[f"h_score_{name}"] == pytest.approx(100 * own["grade"].mean())
    assert row["hotspot_percent_positive"] == pytest.approx(100 * table["positive"].mean())
    assert len(np.unique(result.colours(), axis=0)) == len(table[["class", "grade"]].drop_duplicates())


def test_markers_round_the_nuclei_decide_in_fluorescence(tmp_path):
    def plex(seed, path, order=(0, 1, 2)):
        nuclei, cells, centres = sheet(seed, (352, 352), reach=18)
        kinds = np.random.default_rng(seed).integers(2, size=len(centres))
        planes = glowing(
            2000 * (nuclei > 0), *(np.r_[0, kinds == each][cells] * (nuclei == 0) * 400 for each in (0, 1))
        )
        save_plex(path, planes[list(order)], [["DAPI", "CD3", "CD20"][each] for each in order], 0.25)
        return centres[:, ::-1], np.array(["T", "B"])[kinds]

    centres, names = plex(0, tmp_path / "in/a.ome.tif")
    write_dots(tmp_path / "in/a.geojson", centres[::5], names[::5].tolist())
    uda.train(tmp_path / "run", classes=tmp_path / "in", channel="DAPI", schedule=0.02)
    centres, names = plex(1, tmp_path / "b.ome.tif", (2, 0, 1))
    table = uda.load("nuclei").segment(tmp_path / "b.ome.tif", channel="DAPI", classes=tmp_path / "run").table()
    assert at_truth(table, centres)["class"].tolist() == names.tolist()
    plex(1, tmp_path / "c.ome.tif", (0, 1))
    with pytest.raises(uda.UserError, match="need mean_CD20"):
        uda.load("nuclei").segment(tmp_path / "c.ome.tif", channel="DAPI", classes=tmp_path / "run")


def test_only_the_marked_parts_of_a_slide_are_read(tmp_path):
    _, x, y, _ = write_slide(tmp_path / "a.svs", side=2400)
    raster, chosen = open_raster(tmp_path / "a.svs"), [3, len(x) - 4]
    marks = Marks(np.c_[x, y][chosen].tolist(), ["a", "b"])
    fields = list(fields_of("a", raster, uda.load("nuclei"), marks, {"a": 0, "b": 1}, 10**7))
    found = np.concatenate([field.centres[field.classes >= 0] for field in fields])
    assert (len(fields), Lens(raster).zoom) == (2, 0.5)
    assert found == pytest.approx(marks.places, abs=2)


def test_he_on_patients_that_it_has_not_seen(real_data, tmp_path):
    uda.predict("nuclei", "m2c:test", tmp_path, "csv", classes="he")
    assert uda.evaluate("m2c:test", tmp_path)["pooled"]["mean_f1"] > 0.6


def test_a_stretched_patch_keeps_its_nucleus_s_place_and_area():
    pixels = cv2.circle(np.zeros((400, 400, 4), np.uint8), (200, 200), 12, (255, 0, 0, 0), cv2.FILLED)
    place = np.array([[200.5, 200.5]])
    pool, aspects = Pool([Field("a", pixels, place, place, np.empty((1, 0)), np.zeros(1, int))], 1, stretch=2), []
    for seed in range(20):
        patch, _, _, places = pool.draw(np.random.default_rng(seed))
        points = np.argwhere(patch[..., 0] > 127)[:, ::-1] + 0.5
        assert points.mean(axis=0) == pytest.approx(places[0], abs=0.3)
        assert 0.7 < len(points) / np.count_nonzero(pixels) < 1.4
        aspects.append(np.linalg.cond(np.cov(points.T)) ** 0.5)
    assert 1.6 < max(aspects) < 2.1
