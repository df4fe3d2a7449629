"""Cells and their measurements, from known labels."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from cell_specimens import culture, glowing, graded, membranes, save_plex, sheet, stained
from helpers import save
from label_writers import box, feature, text
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree
from skimage.measure import label, regionprops_table
from skimage.segmentation import expand_labels, find_boundaries

import uda
from uda.datasets.phantom import phantom_labels, stained_phantom
from uda.objects.cells import nearest
from uda.objects.runs import Runs

NAMES = ["DAPI", "CD45", "pan,CK"]


def measure(image, labels, folder, formats="csv,labels", **options):
    """The table by id, and the cells."""
    uda.measure_labels(image, save(folder / "given.tif", labels), folder / "out", formats, **options)
    stem, has_cells = image.name.split(".")[0], "cells" in options
    cells = tifffile.imread(folder / f"out/cells/{stem}.tif") if has_cells else None
    return pd.read_csv(folder / f"out/{stem}.csv").set_index("id").sort_index(), cells


@pytest.fixture(scope="module")
def plex(tmp_path_factory):
    """Its ids have gaps and no order, one nucleus is in two pieces, and one lies far from the rest."""
    rng, labels = np.random.default_rng(0), np.zeros((520, 300), np.uint32)
    labels[:300] = phantom_labels(rng, 320, 9, 110)[10:-10, 10:-10]
    labels[500:508, 20:30] = labels[500:508, 33:38] = labels.max() + 1
    labels = np.r_[0, rng.permutation(labels.max()) * 900 + 5].astype(np.uint32)[labels]
    planes = glowing(2000 * (labels > 0), expand_labels(labels, 6) % 701, rng.integers(0, 60000, labels.shape))
    return save_plex(tmp_path_factory.mktemp("plex") / "a.ome.tif", planes, NAMES), labels, np.moveaxis(planes, 0, 2)


@pytest.mark.parametrize("channels", [None, "CD45"])
def test_every_column_is_what_scikit_image_and_scipy_give(plex, tmp_path, monkeypatch, channels):
    monkeypatch.setattr("uda.objects.given.TILE", 64)
    image, nuclei, pixels = plex
    table, cells = measure(image, nuclei, tmp_path, channel="DAPI", cells=4, cell_channels=channels)
    assert np.array_equal(tifffile.imread(tmp_path / "out/a.tif"), nuclei)
    assert np.array_equal(cells[nuclei > 0], nuclei[nuclei > 0])

    def expected(labels, *names):
        return (
            pd.DataFrame(regionprops_table(labels, pixels, ["label", *names])).set_index("label").reindex(table.index)
        )

    def check(column, values):
        assert table[column].to_numpy() == pytest.approx(np.asarray(values, float), abs=2e-3, nan_ok=True), column

    cytoplasm = cells * (nuclei == 0)
    parts = {"": nuclei, "cell_": cells, "cytoplasm_": cytoplasm, "membrane_": cytoplasm * find_boundaries(cells)}
    for prefix, labels in parts.items():
        means = expected(labels, "intensity_mean")
        check(f"{prefix}intensity", means["intensity_mean-0"])
        for name, column in zip(NAMES, means, strict=True):
            check(f"{prefix}mean_{name}", means[column])
    shapes = expected(nuclei, "area", "centroid", "solidity", "eccentricity", "bbox", "intensity_mean")
    tree = KDTree(shapes[["centroid-0", "centroid-1"]])
    check("cell_area_um2", expected(cells, "area")["area"] / 4)
    check("total_intensity", shapes["area"] * shapes["intensity_mean-0"])
    check("solidity", shapes["solidity"])
    check("eccentricity", shapes["eccentricity"])
    check("on_edge", (shapes.filter(like="bbox") == (0, 0, *nuclei.shape)).any(axis=1))
    check("nearest_neighbour_um", tree.query(tree.data, 2)[0][:, 1] / 2)
    check("neighbours_50um", tree.query_ball_point(tree.data, 100, return_length=True) - 1)
    assert 0 < table["on_edge"].sum() < len(table) == len(np.unique(nuclei)) - 1
    assert "score" not in table


@pytest.mark.parametrize("reach", [1, 7.5, 21, 40])
def test_plain_cells_are_expanded_labels_but_for_ties(plex, reach):
    nuclei = plex[1].astype(np.int32) // 900 + (plex[1] > 0)
    cells, expected = nearest(Runs.of(nuclei), nuclei.shape, reach), expand_labels(nuclei, reach)
    assert np.array_equal(cells > 0, expected > 0)
    for y, x in np.argwhere(cells != expected)[::10]:
        ours, theirs = (np.hypot(*(np.argwhere(nuclei == each[y, x]) - (y, x)).T).min() for each in (cells, expected))
        assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("options", [{}, {"cell_channels": "CD45"}, {"positive_in": "membrane"}])
def test_cells_keep_their_reach_and_do_not_depend_on_seams_ids_or_cores(tmp_path, monkeypatch, options):
    nuclei, drawn, centres = sheet(1, (400, 400), reach=21)
    if "cell_channels" in options:
        image = save_plex(tmp_path / "a.ome.tif", glowing(nuclei > 0, 70 * (drawn % 7)), NAMES[:2])
        options = options | {"channel": 0}
    else:
        amounts = graded(nuclei, drawn, np.arange(len(centres)) % 4, "membrane")
        image, options = save(tmp_path / "a.png", stained(*amounts)), options | {"stain": "ihc", "pixel_size": 0.25}
    table, whole = measure(image, nuclei, tmp_path / "whole", cells="14px", **options)
    monkeypatch.setattr("uda.objects.given.TILE", 50)
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: 3)
    monkeypatch.delenv("OMP_NUM_THREADS")
    other = np.r_[0, np.random.default_rng(0).permutation(len(centres)) + 1].astype(np.uint16)
    parted, tiled = measure(image, other[nuclei], tmp_path / "tiled", cells="14px", **options)
    assert np.array_equal(tiled, other[whole])
    pd.testing.assert_frame_equal(parted.loc[other[1:]].set_index(table.index), table)
    assert label(whole, connectivity=1).max() == len(centres)
    assert all(distance_transform_edt(nuclei != value)[whole == value].max() <= 14 for value in range(1, 80, 9))
    assert table["cell_area_px"].sum() > 2 * table["area_px"].sum()


@pytest.mark.parametrize("marker", ["cytoplasm", "membrane"])
@pytest.mark.parametrize("reach", [20, 40])
def test_borders_follow_the_signal_in_lone_and_in_crowded_cells(tmp_path, marker, reach):
    nuclei, drawn, centres = sheet(2, (352, 352), reach=reach)
    levels = np.r_[0, np.random.default_rng(0).uniform(300, 2000, len(centres))][drawn]
    signal = levels * membranes(drawn) if marker == "membrane" else levels * np.where(membranes(drawn), 0.6, 1)
    image = save_plex(tmp_path / "a.ome.tif", glowing(900 * (nuclei > 0), signal), NAMES[:2], 0.25)
    cells = measure(image, nuclei, tmp_path, channel=0, cells=8, cell_channels="CD45")[1]
    assert uda.evaluate(drawn, cells)["aji"] > max(0.88, uda.evaluate(drawn, expand_labels(nuclei, 32))["aji"])


@pytest.mark.parametrize("light", ["even", "vignette", "ramp"])
def test_cultured_cells_keep_their_arms_in_uneven_light(tmp_path, light):
    (nuclei, drawn, glow), (y, x) = culture(0), np.indices((384, 384)) / 192 - 1
    glow = {"even": glow, "vignette": (glow + 600) * (1 - 0.2 * (x**2 + y**2)), "ramp": glow + 500 + 150 * x}[light]
    image = save_plex(tmp_path / "a.ome.tif", glowing(900 * (nuclei > 0), glow), NAMES[:2], 0.6)
    cells = measure(image, nuclei, tmp_path, channel=0, cells=30, cell_channels="CD45")[1]
    assert uda.evaluate(drawn, cells)["aji"] > 0.78


@pytest.mark.parametrize("step", [1, 2])
def test_the_overlay_shows_the_signal_that_cells_follow(nuclei, tmp_path, monkeypatch, step):
    cores, drawn, glow = culture(0)
    image = save_plex(tmp_path / "a.ome.tif", glowing(900 * (cores > 0), glow), NAMES[:2], 0.6)
    monkeypatch.setattr("uda.export.pictures.OVERLAY_SIDE", len(drawn) // step)
    parts = ((drawn > 0) & (distance_transform_edt(cores == 0) > 3), distance_transform_edt(drawn == 0) > 10)
    for channels, expected in ((None, [False, False]), ("CD45", [True, False])):
        overlay = nuclei.segment(image, channel=0, cells=30, cell_channels=channels).overlay().astype(int)
        magenta = overlay[..., 0] - overlay[..., 1]
        assert [np.median(magenta[part[::step, ::step]]) > 50 for part in parts] == expected


def test_a_sheet_of_cells_on_one_side_is_not_taken_for_uneven_light(tmp_path):
    nuclei, drawn = (np.pad(each, ((0, 0), (0, 260))) for each in sheet(2, (352, 264), reach=40)[:2])
    signal = 600 * (drawn > 0) * np.where(membranes(drawn), 0.6, 1)
    image = save_plex(tmp_path / "a.ome.tif", glowing(900 * (nuclei > 0), signal), NAMES[:2], 0.25)
    assert (
        uda.evaluate(drawn, measure(image, nuclei, tmp_path, channel=0, cells=10, cell_channels=[1])[1])["aji"] > 0.88
    )


def test_a_cell_without_the_markers_keeps_a_thin_cytoplasm(tmp_path):
    nuclei, drawn, _ = sheet(2, (176, 176), reach=18)
    image = save_plex(tmp_path / "a.ome.tif", glowing(900 * (nuclei > 0), 900 * (drawn % 2)), NAMES[:2], 0.25)
    cells = measure(image, nuclei, tmp_path, channel=0, cells=8, cell_channels=[1])[1]
    assert np.mean(cells == 6) == pytest.approx(np.mean(expand_labels(nuclei, 4) == 6), rel=0.05)


def test_cells_stop_at_glass(tmp_path):
    nuclei = np.pad(sheet(0, (264, 264))[0], ((0, 0), (0, 200)))
    tissue = np.indices(nuclei.shape)[1] < 261
    image = save(tmp_path / "a.png", stained(0.1 * tissue + 0.5 * (nuclei > 0), 0 * nuclei))
    cells = measure(image, nuclei, tmp_path, cells=8, pixel_size=0.25, stain="ihc")[1]
    assert cells[:, :260].all()
    assert not cells[:, 264:].any()


def test_geojson_holds_qupath_cells_and_leaves_out_what_a_cell_lacks(tmp_path):
    nuclei = np.zeros((90, 90), np.uint8)
    nuclei[20:50, 20:50] = np.arange(1, 10).reshape(3, 3).repeat(10, 0).repeat(10, 1)
    image = save_plex(tmp_path / "a.ome.tif", glowing(90.0 * nuclei, nuclei), ["DAPI", '5%":null'])
    table = measure(image, nuclei, tmp_path, "csv,labels,geojson", channel=0, cells=3)[0]
    assert table.index[table["membrane_intensity"].isna()].tolist() == [5]
    for each in json.loads((tmp_path / "out/a.geojson").read_text())["features"]:
        cell, nucleus = (shapely.geometry.shape(each[key]) for key in ("geometry", "nucleusGeometry"))
        measured = each["properties"]["measurements"]
        row = table.loc[measured.pop("Label")]
        assert (each["properties"]["objectType"], cell.is_valid, cell.covers(nucleus)) == ("cell", True, True)
        assert (cell.area, nucleus.area) == (row["cell_area_px"], 100)
        assert measured == row.drop(["image", "on_edge", "x_px", "y_px", "x_um", "y_um"]).dropna().to_dict()


@pytest.mark.parametrize("streams", [False, True])
def test_measuring_its_own_labels_gives_the_table_that_predict_gave(cli, tmp_path, monkeypatch, streams):
    pixels = stained_phantom(np.random.default_rng(0), 420)[0]
    if streams:
        monkeypatch.setattr("uda.imaging.readers.tiff.LARGEST_UNSTREAMED_PIXELS", 1000)
        monkeypatch.setattr("uda.objects.given.BLOCK", 200)
        monkeypatch.setattr("uda.objects.given._whole", None)
    image, found = save(tmp_path / "in/a.tif", pixels, tile=(128, 128)), tmp_path / "found"
    region = text(tmp_path / "r.geojson", [feature(box(0, 0, 380, 420), "annotation")])
    options = ("--cells", 3, "--pixel-size", 0.25, "--min-area", 12, "--region", region, "--stain", "he")
    cli("predict", "nuclei", image, "--output", found, "--tile", 192, "--format", "labels,csv,summary", *options)
    table = uda.load("nuclei", tile=192, stain="he").segment(image, 0.25, cells=3, min_area=12, region=region).table()
    assert len(table) > 40
    assert table["area_um2"].min() >= 12

    monkeypatch.setattr("uda.segment.dense.DenseBackend.find", None)
    again = tmp_path / "again"
    cli("measure", image.parent, "--labels", found, "--output", again, "--format", "labels,csv,summary", *options)
    first = pd.read_csv(found / "a.csv")
    pd.testing.assert_frame_equal(pd.read_csv(again / "a.csv"), first.drop(columns="score"))
    assert first["cell_eosin"].tolist() == pytest.approx(table["cell_eosin"], abs=1e-4)
    assert np.array_equal(tifffile.imread(again / "cells/a.tif"), tifffile.imread(found / "cells/a.tif"))
    summaries = (pd.read_csv(each / "summary.csv").drop(columns=["options", "warning"]) for each in (found, again))
    pd.testing.assert_frame_equal(*summaries)

    # In its own folder the labels stay, and cells that are no longer asked for go.
    labels, command = (found / "a.tif").read_bytes(), ("measure", image, "--labels", found, "--output", found)
    cli(*command, "--min-area", "300px")
    assert pd.read_csv(found / "a.csv")["id"].tolist() == first["id"][first["area_px"] >= 300].tolist()
    assert "done before" in cli(*command, "--min-area", "300px")
    assert ((found / "a.tif").read_bytes(), (found / "cells/a.tif").exists()) == (labels, False)
    assert "is an input" in cli(*command, "--format", "labels", status=1)


def test_a_slides_detections_are_drawn_a_window_at_a_time(plex, tmp_path, monkeypatch):
    measure(plex[0], plex[1], tmp_path, "csv,geojson", channel=0)
    uda.measure_labels(plex[0], tmp_path / "out/a.geojson", tmp_path / "whole", "csv", channel=0)
    for name, value in {"MAX_IMAGE_PIXELS": 100, "TILE": 64, "_whole": None}.items():
        monkeypatch.setattr(f"uda.objects.given.{name}", value)
    uda.measure_labels(plex[0], tmp_path / "out/a.geojson", tmp_path / "parts", "csv", channel=0)
    whole, parts = (pd.read_csv(tmp_path / each / "a.csv").set_index("id").sort_index() for each in ("whole", "parts"))
    assert len(whole) > 100
    pd.testing.assert_frame_equal(whole, parts)


def test_labels_of_any_form_are_measured_and_faults_are_named(cli, tmp_path):
    nuclei = sheet(0, (132, 132))[0]
    for name in ("binary", "outlines", "array", "empty", "small", "lacking"):
        save(tmp_path / f"images/{name}.tif", glowing(900 * (nuclei > 0))[0])
    save(tmp_path / "masks/binary_mask.png", np.uint8(255 * (nuclei > 0)))
    text(tmp_path / "masks/outlines.geojson", [feature(box(10, 10, 30, 40), "detection")])
    np.save(tmp_path / "masks/array.npy", 7 * nuclei)
    save(tmp_path / "masks/empty.tif", 0 * nuclei)
    save(tmp_path / "masks/small.tif", nuclei[:100])
    command = ("measure", tmp_path / "images", "--labels", tmp_path / "masks", "--output", tmp_path / "out")
    printed = cli(*command, "--stain", "fluorescence", "--cells", "5px", status=1)
    assert "small.tif is 132×100 px" in printed
    assert "needs one label file, such as lacking.tif" in printed
    ids = {name: pd.read_csv(tmp_path / f"out/{name}.csv")["id"].tolist() for name in ("binary", "outlines", "array")}
    assert ids == {"binary": list(range(1, 10)), "outlines": [1], "array": list(range(7, 70, 7))}
    summary = pd.read_csv(tmp_path / "out/summary.csv").set_index("image")
    assert summary.loc["empty.tif", "nuclei"] == 0
    assert str(tmp_path) not in summary.to_csv()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cells": 5}, "pixel size is unknown"),
        ({"cells": "wide"}, "must be a number of µm"),
        ({"cells": "900px"}, "from 1 to 400"),
        ({"min_area": -1}, "must be a number of µm²"),
        ({"positive": "0.4,0.2,0.6"}, "three that rise"),
        ({"positive_in": "membrane"}, "needs cells"),
        ({"positive_in": "wall", "cells": "5px"}, "Unknown compartment"),
        ({"cell_channels": "green"}, "needs cells"),
        ({"cell_channels": "gren", "cells": "5px", "channel": "red"}, "Did you mean green"),
        ({"cell_channels": "green", "cells": "5px", "white": "9,9,9"}, "is for fluorescence"),
    ],
)
def test_options_that_cannot_be_obeyed_are_refused(options, message):
    with pytest.raises(uda.UserError, match=message):
        uda.load("nuclei").segment(np.full((40, 40, 3), 9, np.uint8), **options)
