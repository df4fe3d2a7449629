"""Labels in some regions only: `--labelled`, and slides as `--source` or `--test`."""

import json

import numpy as np
import pytest
import tifffile
from helpers import save
from label_writers import box, feature, text
from safetensors import safe_open

import uda
from uda.data.corrections import Corrections
from uda.data.domains import LabelledImages, Reading
from uda.data.patches import Patch
from uda.datasets.fields import in_fields, labels_of
from uda.datasets.named import find_dataset
from uda.datasets.phantom import stained_phantom
from uda.imaging.calibration import Given
from uda.imaging.images import resize
from uda.objects.labels import read_labels
from uda.objects.outlines import trace
from uda.objects.runs import Runs
from uda.results.corrections import write_corrections


def detections(labels, offset=0):
    return [feature((ring + offset).tolist(), "detection") for ring in trace(Runs.of(labels).largest_pieces()).rings()]


def test_detections_outside_the_regions_are_not_labels_and_an_empty_box_is_background(tmp_path):
    nuclei = [feature(box(left, 20, left + 15, 35), "detection") for left in (20, 92, 200)]
    path = text(tmp_path / "a.geojson", [feature(box(0, 0, 100, 100), "annotation"), *nuclei])
    assert read_labels(path, (300, 300))[25, [5, 25, 105, 150, 205]].tolist() == [0, 1, 2, -1, -1]
    empty = read_labels(text(tmp_path / "b.geojson", [feature(box(0, 0, 200, 200), "annotation")]), (300, 300))
    assert (empty[100, 100], empty[250, 250], empty.max()) == (0, -1, 0)


def test_corrections_land_on_the_teachers_labels_at_any_zoom(tmp_path):
    file, copy, other = (
        save(tmp_path / name, np.full((9, 9, 3), (value, 5, 9), np.uint8))
        for name, value in (("a.png", 0), ("saved again.tif", 0), ("b.png", 1))
    )
    given = np.zeros((20, 40), np.int32)
    given[5:10, 10:20], given[:, 30:] = 1, -1
    corrections = Corrections([Patch(np.zeros((20, 40, 3)), given, place=(copy, (140, 120, 160, 160)))])
    teacher, expected = np.zeros((2, 200, 200), np.int32)
    teacher[:5, :5], teacher[70:90, 50:55] = 1, 2
    expected[:5, :5], expected[70:80, 50:55], expected[90:100, 60:80] = 1, -1, 3
    seen = [Patch(np.zeros((200, 200, 3)), place=(path, (100, 100, 200, 200))) for path in (file, other)]
    assert np.array_equal(corrections.over(seen[0], teacher), expected)
    assert np.array_equal(corrections.over(seen[1], teacher), teacher)


def test_a_slide_too_large_to_rasterise_serves_by_its_regions(cli, tmp_path):
    (pixels, labels), side, corner = stained_phantom(np.random.default_rng(0), 256), 40_960, 30_720
    glass, count = tifffile.TIFF.COMPRESSORS[8](np.full((2048, 2048, 3), 240, np.uint8)), side // 2048
    tissue = tifffile.TIFF.COMPRESSORS[8](np.pad(pixels, ((0, 1792), (0, 1792), (0, 0)), constant_values=240))
    (tmp_path / "set/images").mkdir(parents=True)
    tiles = (tissue if index == corner // 2048 * (count + 1) else glass for index in range(count**2))
    layout = {"shape": (side, side, 3), "dtype": "u1", "tile": (2048, 2048), "compression": "zlib"}
    reduced = np.full((side // 16, side // 16, 3), 240, np.uint8)
    reduced[corner // 16 :, corner // 16 :][:16, :16] = resize(pixels, 16, 16)
    with tifffile.TiffWriter(tmp_path / "set/images/a.tif") as tiff:
        tiff.write(tiles, resolution=(4e4, 4e4), resolutionunit=3, **layout)
        tiff.write(reduced, tile=(256, 256), compression="zlib", subfiletype=1)
    region = feature(box(corner, corner, corner + 256, corner + 256), "annotation")
    text(tmp_path / "set/masks/a.geojson", [region, *detections(labels, corner)])
    (sample,) = in_fields(find_dataset(str(tmp_path / "set"))).samples
    assert np.array_equal(labels_of(sample, sample.field.shape, read_labels)[32:-32, 32:-32] > 0, labels > 0)
    scores = uda.train(tmp_path / "run", source=tmp_path / "set", test=tmp_path / "set", schedule=0.002)
    assert scores["mean"]["object_f1"] > 0.85
    text(tmp_path / "set/masks/a.geojson", detections(labels, corner))
    assert "a rectangle round" in cli("train", "--source", tmp_path / "set", "--output", tmp_path / "no", status=1)


def test_an_image_is_opened_once_for_all_its_labelled_fields(tmp_path):
    pixels, labels = stained_phantom(np.random.default_rng(0), 448)
    corners = [(0, 0), (288, 0), (0, 288)]
    write_corrections(
        tmp_path, "a", pixels, labels, [np.array(box(x, y, x + 150, y + 150)) for x, y in corners], 0, False
    )
    opened = []
    reading = Reading(Given(), True, zoom_of=lambda calibration: opened.append(calibration) or 1.0)
    patches = list(LabelledImages(in_fields(find_dataset(str(tmp_path))), reading, read_labels))
    assert (len(patches), len(opened)) == (3, 1)
    for patch in patches:
        top, left, bottom, right = patch.place[1]
        assert np.array_equal(patch.pixels, opened[0].light.apply(pixels)[top:bottom, left:right])


def test_a_corrected_region_outranks_the_teacher_in_the_rest_of_the_image(tmp_path):
    """The user says that the green ones are no nuclei, which the teacher would go on finding."""
    pixels, labels = stained_phantom(np.random.default_rng(2), 448)
    green = labels % 3 == 1
    pixels[green] = pixels[green][:, [1, 2, 0]]
    save(tmp_path / "target/a.png", pixels)
    folder, wanted = tmp_path / "patient 17", labels * ~green
    write_corrections(folder, "a", pixels, wanted, [np.array(box(0, 0, 448, 220))], 0.25, overwrite=False)
    with pytest.raises(uda.UserError, match="already holds"):
        write_corrections(folder, "a", pixels, wanted, None, 0.25, overwrite=False)
    uda.train(tmp_path / "run", target=tmp_path / "target", labelled=folder, schedule=0.1)
    before, after = (uda.load(model).predict(pixels, 0.25)[250:] > 0 for model in ("nuclei", tmp_path / "run"))
    assert before[green[250:]].mean() > 0.6
    assert after[green[250:]].mean() < 0.2
    assert after[wanted[250:] > 0].mean() > 0.8
    first, last = json.loads((tmp_path / "run/training/stage.json").read_text())["result"]["corrected"]
    assert last > first + 0.1
    assert "Your labels, the model before" in (tmp_path / "run/report.html").read_text()
    with safe_open(tmp_path / "run/model.safetensors", "np") as file:
        assert "patient" not in str(file.metadata())
