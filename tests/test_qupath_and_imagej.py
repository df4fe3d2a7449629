"""What QuPath and ImageJ mean by their exports, and what QuPath needs of ours."""

import json

import numpy as np
import pytest
import roifile
import tifffile
from label_writers import box, feature
from microscope_writers import lif_series, write_czi, write_lif

from uda import UserError
from uda.batch.inputs import find_inputs, with_regions
from uda.objects.annotations.imagej import read_imagej
from uda.objects.annotations.regions import Regions
from uda.results.corrections import write_corrections

PLANE = np.zeros((8, 8), np.uint8)


def container(path, names):
    if path.suffix == ".czi":
        return write_czi(path, [{"data": PLANE, "scene": n, "location": (9 * n, 0)} for n in range(len(names))])
    if path.suffix == ".lif":
        return write_lif(path, *(lif_series(name, PLANE, "YX") for name in names))
    with tifffile.TiffWriter(path) as file:
        for name in names:
            file.write(PLANE, metadata={"Name": name})
    return path


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize(
    ("file", "names", "region", "meant"),
    [
        ("a.ome.tif", "xyz", "a.ome.tif - Scene #2", 1),
        ("a.ome.tif", "xyz", "a - Scene #01", 0),
        ("a.ome.tif", "xyz", "a.ome.tif - z", 2),
        ("a.ome.tif", "xyz", "a.ome.tif - a.nd2 (series 03)", 2),
        ("a.ome.tif", ["Scene #2", "Scene #3"], "a.ome.tif - Scene #02", 0),
        ("a.ome.tif", ["Scene #2", "Scene #3"], "a.ome.tif - Scene #1", None),
        ("a.ome.tif", "xyz", "a.ome.tif - Scene #4", None),
        ("a.ome.tif", "x", "a.ome.tif - Scene #2", None),
        ("a.ome.tif", "x", "a.ome.tif - 40x", 0),
        ("a.czi", "xyz", "a.czi - ScanRegion1", 1),
        ("a - b.czi", "xyz", "a - b.czi - Scene #3_annotations", 2),
        ("a.lif", ["liver", "Day 1/gut - 1.5"], "a.lif - Day 1gut - 1.5", 1),
        ("a.lif", ["liver", "Day 1/gut"], "a.lif - gut", 1),
        ("a.lif", ["Day 1/gut", "Day 2/gut"], "a.lif - gut", None),
        ("a.lif", ["liver", "gut"], "a.lif - lung", None),
    ],
)
def test_a_region_file_goes_to_the_series_that_it_names(file, names, region, meant, alone, tmp_path, capsys):
    inputs, _ = find_inputs([str(container(tmp_path / file, names))], None)
    path = tmp_path / "regions" / f"{region}.geojson"
    path.parent.mkdir()
    path.touch()
    paired = with_regions(inputs, path if alone else path.parent)
    assert [each.regions for each in paired] == [(path,) * (index == meant) for index in range(len(names))]
    assert ("No input is named as" in "".join(capsys.readouterr())) == (meant is None)


def test_a_missing_core_is_left_out_with_what_was_drawn_in_it(tmp_path):
    def regions(*features):
        (tmp_path / "a.geojson").write_text(json.dumps(features))
        return Regions(tmp_path / "a.geojson")

    present = feature(box(0, 0, 50, 50), "tmaCore", name="A-1", isMissing=False)
    missing = feature(box(60, 0, 110, 50), "tmaCore", name="A-2", isMissing=True)
    drawn = [feature(box(left, 10, left + 20, 30), "annotation", name=f"at {left}") for left in (10, 70)]
    assert regions(present, missing, *drawn).names == ["A-1", "at 10"]
    with pytest.raises(UserError, match="marked missing"):
        regions(missing, feature(box(70, 10, 75, 15), "detection"))


def test_every_class_of_a_correction_has_a_colour(tmp_path):
    write_corrections(tmp_path, "a", PLANE, np.pad(np.ones((4, 4), int), 2), [np.array(box(0, 0, 8, 8))], None, False)
    features = json.loads((tmp_path / "masks/a.geojson").read_text())["features"]
    classes = [each["properties"]["classification"] for each in features]
    assert [(each["name"], len(each["color"])) for each in classes] == [("Region*", 3), ("Nucleus", 3)]


@pytest.mark.parametrize(
    ("places", "is_one_plane"),
    [
        ([{"position": 0}, {"position": 1}], False),
        ([{"position": 0}, {"z": 1}], False),
        ([{"t": 0}, {"t": 1}], False),
        ([{"position": 4}, {"position": 4}, {}], True),
        ([{"c": 0, "z": 2}, {"c": 1, "z": 2}], True),
    ],
)
def test_rois_of_several_slices_are_not_merged(places, is_one_plane, tmp_path):
    rois = [roifile.ImagejRoi.frompoints(box(0, 0, 5, 5), name=str(n), **place) for n, place in enumerate(places)]
    roifile.roiwrite(tmp_path / "a.zip", rois)
    if is_one_plane:
        assert len(read_imagej(tmp_path / "a.zip")) == len(places)
    else:
        with pytest.raises(UserError, match="several planes"):
            read_imagej(tmp_path / "a.zip")
