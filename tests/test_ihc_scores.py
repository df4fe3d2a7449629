"""Grades, H-score, Allred score and the hot spot, on tissue that was drawn with them."""

import json

import numpy as np
import pandas as pd
import pytest
from cell_specimens import LAMPS, graded, sheet, stained
from helpers import save
from PIL import Image
from scipy.spatial import KDTree

import uda
from uda.measure.hot_spots import hot_spot
from uda.measure.scoring import Scoring

THRESHOLDS, HOT = "0.2,0.4,0.6", (560, 480)


@pytest.fixture(scope="module", params=["apart", "touching"])
def tissue(request):
    """960 cells at 20×, with glass beside them. Most of those near HOT are positive."""
    nuclei, cells, centres = sheet(0, (780, 840), 26, 11 if request.param == "apart" else 40)
    rng, is_hot = np.random.default_rng(0), np.hypot(*(centres - HOT).T) < 330
    grades = rng.integers(1, 4, len(centres)) * (rng.random(len(centres)) < np.where(is_hot, 0.85, 0.15))
    return *(np.pad(each, ((0, 0), (0, 120))) for each in (nuclei, cells)), centres, grades


@pytest.mark.parametrize("lamp", LAMPS)
@pytest.mark.parametrize("compartment", ["nucleus", "membrane"])
def test_known_grades_give_their_h_score_and_hot_spot_under_any_lamp(tissue, tmp_path, compartment, lamp):
    nuclei, cells, centres, grades = tissue
    image = save(tmp_path / "a.tif", stained(*graded(nuclei, cells, grades, compartment), LAMPS[lamp]))
    options = {"cells": 7, "positive_in": compartment} if compartment == "membrane" else {}
    labels = save(tmp_path / "nuclei.tif", nuclei)
    uda.measure_labels(image, labels, tmp_path / "out", positive=THRESHOLDS, pixel_size=0.5, **options)
    row, table = pd.read_csv(tmp_path / "out/summary.csv").iloc[0], pd.read_csv(tmp_path / "out/a.csv")
    hottest = (grades > 0)[KDTree(centres).query(centres, 500)[1]].mean(axis=1).max()
    assert row["h_score"] == pytest.approx(100 * grades.mean(), abs=10)
    assert row["hotspot_percent_positive"] == pytest.approx(100 * hottest, abs=4)
    assert np.mean(table["grade"] == grades) > 0.9
    assert pd.isna(row["warning"])


def test_the_model_finds_the_h_score_and_every_picture_shows_the_grades(tmp_path):
    nuclei, cells, centres = sheet(3, (440, 440))
    grades = np.arange(len(centres)) % 4
    pixels = np.pad(graded(nuclei, cells, grades, "nucleus"), ((0, 0), (0, 0), (0, 80)))
    result = uda.load("nuclei").segment(stained(*pixels), 0.25, name="a", positive=(0.2, 0.4, 0.6))
    assert result.summary()["h_score"][0] == pytest.approx(150, abs=10)
    result.save(tmp_path, "geojson,summary,overlay")
    found, labels, overlay = result.table()["grade"], result.labels(), np.array(Image.open(tmp_path / "overlays/a.png"))
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    for value, (grade, each) in enumerate(zip(found, features, strict=True), 1):
        kind = each["properties"]["classification"]
        assert kind["name"] == ["Negative", "1+", "2+", "3+"][grade]
        assert overlay[labels == value][-1].tolist() == kind["color"] == result.colours()[value - 1].tolist()
    page = (tmp_path / "summary.html").read_text()
    assert (page.count("stroke-dasharray"), "Nuclei by dab" in page) == (3, True)


@pytest.mark.parametrize(
    ("counts", "h_score", "allred"),
    [
        ((50, 10, 20, 20), 110, 6),
        ((9, 0, 0, 0), 0, 0),
        ((199, 1, 0, 0), 0.5, 2),
        ((95, 0, 0, 5), 15, 5),
        ((80, 10, 10, 0), 30, 5),
        ((0, 0, 0, 7), 300, 8),
        ((0, 0, 0, 0), None, None),
    ],
)
def test_worked_scores(counts, h_score, allred):
    figures = Scoring((0.2, 0.4, 0.6)).figures(counts)
    assert (figures["h_score"], figures["allred"]) == (h_score, allred)


@pytest.mark.parametrize("seed", range(2))
def test_the_hot_spot_is_that_of_trying_every_nucleus(seed):
    rng = np.random.default_rng(seed)
    centres, place = rng.uniform(0, 4000, (8000, 2)), rng.uniform(600, 3400, 2)
    positive = rng.random(8000) < np.where(np.hypot(*(centres - place).T) < 500, 0.6, 0.2)
    spot = hot_spot(centres, positive)
    best = positive[KDTree(centres).query(centres, 500)[1]].mean(axis=1).max()
    assert spot.percent_positive == pytest.approx(100 * best, abs=0.5)
    assert np.hypot(spot.y - place[0], spot.x - place[1]) < 150
    assert np.sum(np.hypot(*(centres - spot[1:3]).T) <= spot.radius + 1e-6) == 500


def test_brown_outside_the_nuclei_is_not_scored_as_theirs_unless_asked(cli, tmp_path):
    nuclei = sheet(0, (264, 264))[0]
    blue = 0.06 + 0.4 * (nuclei > 0)
    image = save(tmp_path / "a.png", stained(*np.pad([blue, 0.5 * (nuclei == 0)], ((0, 0), (0, 0), (0, 60)))))
    labels = save(tmp_path / "labels.tif", np.pad(nuclei, ((0, 0), (0, 60))))
    command = ("measure", image, "--labels", labels, "--output", tmp_path / "out", "--stain", "ihc")
    assert "mostly outside the nuclei" in cli(*command)
    again = cli(*command)
    assert ("done before" in again, "mostly outside the nuclei" in again) == (True, True)
    row = pd.read_csv(tmp_path / "out/summary.csv").iloc[0]
    assert row[["positive", "percent_positive", "hotspot_percent_positive"]].isna().all()
    assert "--positive-in" in row["warning"]
    for more, share in ((("nucleus",), 0), (("cytoplasm", "--cells", "8px"), 100)):
        assert "Warning" not in cli(*command, "--positive-in", *more)
        assert pd.read_csv(tmp_path / "out/summary.csv")["percent_positive"][0] == share


def test_a_dark_blue_nucleus_is_never_positive(tmp_path):
    nuclei, cells, centres = sheet(0, (264, 264), reach=18)
    is_brown = np.arange(len(centres) + 1) % 4 == 1
    blue = np.linspace(0.4, 3, len(centres) + 1)[nuclei] * (nuclei > 0) * ~is_brown[nuclei]
    # Stray light keeps the darkest from turning black.
    pixels = np.uint8(0.96 * stained(blue + 0.06 * (cells > 0), 0.7 * is_brown[nuclei]) + 10)
    labels = save(tmp_path / "labels.tif", nuclei)
    uda.measure_labels(save(tmp_path / "a.png", pixels), labels, tmp_path / "out", "csv", stain="ihc")
    assert pd.read_csv(tmp_path / "out/a.csv")["positive"].tolist() == is_brown[1:].tolist()
