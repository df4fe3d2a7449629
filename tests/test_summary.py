"""From slides and their regions to the cohort's table."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from helpers import save
from label_writers import box, feature, text
from skimage.color import separate_stains
from skimage.io import imread
from skimage.measure import regionprops_table
from slide_writer import DAB, EOSIN, HAEMATOXYLIN, write_slide

import uda
from uda.datasets.phantom import fluorescence_phantom, stained_phantom
from uda.imaging.readers import open_source
from uda.imaging.stains import IHC, Stains
from uda.objects.annotations.regions import Regions
from uda.results.cohort import oddities

TUMOUR, HOLE, IGNORED = box(100, 300, 1000, 1700), box(500, 900, 800, 1200), box(0, 1400, 2000, 1550)
STROMA = [[1000, 200], [1900, 1000], [1000, 1800]]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    truths = {
        "a/ki67.svs": write_slide(folder / "slides/a/ki67.svs"),
        "b/negative.svs": write_slide(folder / "slides/b/negative.svs", 1, brown_share=0),
        "he.svs": write_slide(folder / "slides/he.svs", 2, brown_share=0, stroma=(0.03, 0.25)),
    }
    tumour = feature(TUMOUR, "annotation", name="=core, left", classification={"name": "Tumor"})
    tumour["geometry"]["coordinates"].append(HOLE)
    regions = [tumour, feature(STROMA, "annotation", classification={"name": "Stroma"})]
    regions += [feature(IGNORED, "annotation", classification={"name": "Ignore*"}), feature(HOLE, "detection")]
    for name in ("ki67.geojson", "negative.svs.geojson", "he.json"):
        text(folder / "regions" / name, regions)
    return folder, truths


def read(path):
    return pd.read_csv(path).fillna({"region": "", "class": ""})


@pytest.mark.parametrize("with_regions", [False, True])
def test_counts_areas_and_positivity_match_the_slides_that_were_drawn(cohort, cli, tmp_path, with_regions):
    (folder, truths), ignored = cohort, shapely.Polygon(IGNORED)
    options = ("--format", "summary,csv", *("--region", folder / "regions") * with_regions)
    cli("predict", "nuclei", folder / "slides", "--output", tmp_path, *options)
    table = read(tmp_path / "summary.csv")
    shapes = {"": shapely.box(0, 0, 2000, 2000)}
    if with_regions:
        shapes = {
            "'=core, left": shapely.Polygon(TUMOUR, [HOLE]) - ignored,
            "Stroma": shapely.Polygon(STROMA) - ignored,
        }
        shapes = {"": shapely.union_all(list(shapes.values()))} | shapes
        assert table["class"].tolist() == ["", "Tumor", "Stroma"] * 3
    assert table[["image", "region"]].to_numpy().tolist() == [[image, name] for image in truths for name in shapes]
    for row in table.itertuples():
        disc, x, y, brown = truths[row.image]
        inside = shapely.contains_xy(shapes[row.region], x, y)
        assert row.nuclei == pytest.approx(inside.sum(), rel=0.03)
        assert row.tissue_mm2 == pytest.approx((disc & shapes[row.region]).area / 16e6, rel=0.02)
        assert row.nuclei_per_mm2 == pytest.approx(row.nuclei / row.tissue_mm2)
        expected = np.nan if row.image == "he.svs" else 100 * brown[inside].mean()
        assert row.percent_positive == pytest.approx(expected, abs=2, nan_ok=True)
    by_region = read(tmp_path / "ki67.csv").groupby("region")["positive"].agg(["size", "sum"])
    rows = table[table["image"] == "a/ki67.svs"].set_index("region").loc[by_region.index]
    assert by_region.to_numpy().tolist() == rows[["nuclei", "positive"]].to_numpy().tolist()
    assert (tmp_path / "checks/ki67.jpg").exists()


def test_the_table_is_whole_after_a_rerun_and_names_what_failed(cli, tmp_path):
    field, folder, output = stained_phantom(np.random.default_rng(0), 200)[0], tmp_path / "in", tmp_path / "out"
    save(folder / "a.png", field)
    text(folder / "<b>.png", "torn")
    command = ("predict", "nuclei", folder, "--output", output, "--format", "summary")
    cli(*command, status=1)
    table = read(output / "summary.csv")
    assert (table["image"].tolist(), table["nuclei"].isna().tolist()) == (["<b>.png", "a.png"], [True, False])
    assert table["tissue_mm2"].isna().all()
    assert table["error"].notna().tolist() == [True, False]
    page = (output / "summary.html").read_text()
    assert ("&lt;b&gt;.png" in page, "<b>" in page, str(tmp_path) in page) == (True, False, False)

    save(folder / "<b>.png", field[::-1])
    assert "a: done before" in cli(*command)
    other = ("predict", "nuclei", save(tmp_path / "more/c.png", field), "--output", output)
    cli(*other)
    assert read(output / "summary.csv")["nuclei"].gt(5).tolist() == [True] * 3
    (folder / "a.png").unlink()
    cli(*other, "--min-score", 0.999)
    table = read(output / "summary.csv").set_index("image")
    assert (table.index.tolist(), table.loc["c.png", "nuclei"]) == (["<b>.png", "a.png", "c.png"], 0)
    assert table["nuclei"].gt(5).tolist() == [True, True, False]
    assert table["options"].str.endswith("--min-score 0.999").tolist() == [False, False, True]

    text(output / "summary.csv", "mine")
    assert "has been edited" in cli(*command, status=1)
    cli(*other)
    assert (output / "summary.csv").read_text("utf-8-sig") == "mine"


def test_a_slide_without_its_region_file_fails_by_name(cohort, cli, tmp_path):
    shutil.copytree(cohort[0] / "regions", tmp_path / "regions")
    (tmp_path / "regions/he.json").rename(tmp_path / "regions/hee.json")
    options = ("--output", tmp_path / "out", "--format", "summary", "--region", tmp_path / "regions")
    assert "hee.json" in cli("predict", "nuclei", cohort[0] / "slides/he.svs", *options, status=1)
    assert "needs one region file" in read(tmp_path / "out/summary.csv")["error"][0]


def test_nested_crossed_and_unnamed_regions(tmp_path):
    rings = [box(0, 0, 100, 100), box(10, 10, 20, 20), [[200, 0], [300, 100], [300, 0], [200, 100]]]
    regions = Regions(text(tmp_path / "a.geojson", [feature(ring, "annotation") for ring in rings]))
    assert regions.names == ["Region", "Region (2)", "Region (3)"]
    assert np.array(regions.members(np.array([15.0]), np.array([15.0]))).tolist() == [[0, 0], [0, 1]]
    assert regions.areas_on(np.ones((2, 6), bool), (100, 300)).tolist() == [15_000, 10_000, 100, 5000]


def test_every_form_of_a_result_agrees(cohort, nuclei, cli, tmp_path):
    slide, region = cohort[0] / "slides/a/ki67.svs", cohort[0] / "regions/ki67.geojson"
    result, formats = nuclei.segment(slide, region=region, positive=0.3), "labels,csv,parquet,geojson,summary"
    result.save(tmp_path / "api", formats)
    options = ("--format", formats, "--region", region, "--positive", 0.3)
    cli("predict", "nuclei", slide, "--output", tmp_path / "cli", *options)
    for name in ("ki67.csv", "ki67.geojson", "summary.csv"):
        assert (tmp_path / "api" / name).read_bytes() == (tmp_path / "cli" / name).read_bytes()
    table = result.table()
    pd.testing.assert_frame_equal(table, pd.read_parquet(tmp_path / "cli/ki67.parquet"), check_dtype=False)
    assert table["positive"].tolist() == (table["dab"] >= 0.3).tolist()
    assert np.array_equal(result.labels(), tifffile.imread(tmp_path / "cli/ki67.tif"))
    assert result.summary()["nuclei"].tolist() == read(tmp_path / "cli/summary.csv")["nuclei"].tolist()
    assert result.overlay().shape == (2000, 2000, 3)
    features = [each["properties"] for each in json.loads((tmp_path / "cli/ki67.geojson").read_text())["features"]]
    assert [each["classification"]["name"] == "Positive" for each in features] == table["positive"].tolist()
    assert [each["measurements"]["dab"] for each in features] == pytest.approx(table["dab"], abs=1e-4)


def test_a_saved_array_is_not_replaced_by_another(nuclei, tmp_path):
    pixels = stained_phantom(np.random.default_rng(0), 200)[0]
    nuclei.segment(pixels).save(tmp_path, ["csv", "summary"])
    with pytest.raises(uda.UserError, match="another image"):
        nuclei.segment(pixels[::-1]).save(tmp_path, "csv")
    blank = nuclei.segment(np.full((50, 50, 3), 240, np.uint8), name="glass")
    blank.save(tmp_path, "summary,parquet,geojson")
    assert read(tmp_path / "summary.csv")["nuclei"].gt(0).tolist() == [False, True]
    assert len(blank.table()) == len(pd.read_parquet(tmp_path / "glass.parquet")) == 0


def test_optical_densities_are_those_that_were_mixed():
    mixed = np.uint8(np.round(255 * 10 ** -(0.4 * HAEMATOXYLIN + 0.3 * DAB)))[None, None]
    measured = {name: amount.item() for name, amount in Stains(IHC).amounts(mixed).items()}
    assert measured == pytest.approx({"haematoxylin": 0.4, "dab": 0.3}, abs=0.01)


@pytest.mark.parametrize("pixel_size", [0.25, 0.125])
def test_stain_means_match_regionprops_across_seams(pixel_size, tmp_path):
    pixels = stained_phantom(np.random.default_rng(1), 400)[0].repeat(round(0.25 / pixel_size), 0)
    pixels = pixels.repeat(round(0.25 / pixel_size), 1)
    stated = {"Stain 1": "Hematoxylin", "Values 1": "0.65 0.70 0.29", "Stain 2": "Eosin", "Values 2": "0.07 0.99 0.11"}
    vectors = text(tmp_path / "stains.json", stated | {"Background": " 255 255 255"})
    result = uda.load("nuclei", tile=192).segment(pixels, pixel_size, stain_vectors=vectors)
    two = [each / np.linalg.norm(each) for each in (HAEMATOXYLIN, EOSIN)]
    stains = 6 * separate_stains(pixels, np.linalg.inv([*two, np.cross(*two)]))  # it divides by log(1e6)
    expected = regionprops_table(result.labels(), stains, ["intensity_mean"])
    assert len(result) > 50
    for index, name in enumerate(["haematoxylin", "eosin"]):
        assert result.table()[name].tolist() == pytest.approx(expected[f"intensity_mean-{index}"], abs=1e-3)


@pytest.mark.parametrize("side", [300, 4200])
def test_channel_means_match_regionprops(nuclei, tmp_path, side):
    glow, stack = fluorescence_phantom(np.random.default_rng(0), 300)[0], np.zeros((4, side, side), np.uint16)
    stack[:, :300, :300] = np.random.default_rng(0).integers(0, 4000, (4, 300, 300))
    stack[1, :300, :300] = glow
    names = {"axes": "CYX", "Channel": {"Name": ["CD8", "DAPI", "Ki,67", "CD8"]}}
    path = save(tmp_path / "a.ome.tif", stack, metadata=names, photometric="minisblack", tile=(256, 256))
    result = nuclei.segment(path, channel="DAPI", diameter=28)
    result.save(tmp_path / "out", "csv")
    means = pd.read_csv(tmp_path / "out/a.csv")[["mean_CD8", "mean_DAPI", "mean_Ki,67", "mean_CD8 (2)"]]
    planes = np.moveaxis(stack, 0, 2)[:400, :400]
    expected = pd.DataFrame(regionprops_table(result.labels()[:400, :400], planes, ["intensity_mean"]))
    assert len(means) > 10
    assert means.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-2)
    assert len(nuclei.segment(planes, channel=1, diameter=28)) == pytest.approx(len(means), abs=2)


def test_a_slide_unlike_the_rest_is_marked():
    inputs = [{"stain": "he", "traits": {"density": density}} for density in (10, 11, 9, 12, 1.1)]
    inputs += [{"stain": "ihc", "traits": {"density": 11}}, {"stain": "he", "traits": {}}]
    assert oddities(inputs) == [[]] * 4 + [["density is 0.1× the usual"], ["its stain is ihc"], ["no nuclei"]]


def test_a_long_job_says_how_long_it_may_take(cohort, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("uda.batch.prediction.LONG_JOB", 1e6)
    command = ("predict", "nuclei", cohort[0] / "slides/he.svs", "--output", tmp_path)
    assert cli(*command).startswith("1 inputs to do. That takes about 0:")
    assert "takes about" not in cli(*command)


def test_real_ki67_nuclei_get_their_class(real_data, nuclei):
    folder, right = real_data / "ihc/labelled", []
    for name, *positive in map(str.split, (folder / "positive.txt").read_text().splitlines()):
        result, truth = nuclei.segment(folder / f"images/{name}.png"), imread(folder / f"masks/{name}.png")
        found, classes = result.labels(), result.table().set_index("id")["positive"]
        for value in np.unique(truth[truth > 0]):
            match = np.bincount(found[truth == value]).argmax()
            if match and np.mean(((found == match) & (truth == value))[(found == match) | (truth == value)]) > 0.4:
                right.append(classes[match] == (str(value) in positive))
    assert len(right) > 100
    assert np.mean(right) >= 0.95


def test_an_svs_with_no_thumbnail_keeps_its_pyramid(cohort):
    assert open_source(cohort[0] / "slides/he.svs").levels == [(2000, 2000), (500, 500)]


def test_a_named_datasets_pixel_size_is_among_what_makes_a_result_current(cli, tmp_path):
    save(tmp_path / "cryonuseg/images/a.png", stained_phantom(np.random.default_rng(0), 200)[0])
    options = ("--data-root", tmp_path, "--output", tmp_path / "out", "--format", "csv")
    cli("predict", "nuclei", tmp_path / "cryonuseg", *options)
    assert "area_um2" not in read(tmp_path / "out/a.csv")
    cli("predict", "nuclei", "cryonuseg", *options)
    assert "area_um2" in read(tmp_path / "out/a.csv")
