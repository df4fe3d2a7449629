"""One set of labels in every supported form reads the same; regions, holes and crowds mean one thing in all."""

import numpy as np
import pytest
import roifile
from helpers import same_objects, save
from label_writers import (
    MASK_WRITERS,
    OUTLINE_WRITERS,
    aperio,
    aperio_region,
    box,
    coco,
    encoded,
    feature,
    labels_of,
    text,
)

import uda
from uda import UserError
from uda.objects.annotations.regions import Regions
from uda.objects.labels import read_labels
from uda.tasks import INSTANCE

SIZE = (100, 130)


def random_rings(seed):
    """Twelve apart from each other, on a grid."""
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 9, endpoint=False)
    spokes = np.c_[np.cos(angles), np.sin(angles)]
    centres = [(x, y) for x in range(20, 120, 30) for y in range(20, 90, 30)]
    return [(centre + spokes * rng.uniform(6, 10, (9, 1))).astype(np.float32).tolist() for centre in centres]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", OUTLINE_WRITERS | MASK_WRITERS)
def test_every_format_gives_the_same_objects(tmp_path, kind, seed):
    rings = random_rings(seed)
    truth = labels_of(rings, SIZE)
    path = (
        OUTLINE_WRITERS[kind](tmp_path, rings, SIZE) if kind in OUTLINE_WRITERS else MASK_WRITERS[kind](tmp_path, truth)
    )
    assert same_objects(INSTANCE.read_labels(path, SIZE, "a"), truth)


@pytest.mark.parametrize("field", [box(3, 4, 66, 97), [[3, 4], [60, 2], [67, 50], [64, 97], [2, 96]]])
@pytest.mark.parametrize("kind", OUTLINE_WRITERS)
def test_outside_the_region_round_the_nuclei_is_unlabelled(tmp_path, kind, field):
    rings = random_rings(0)
    for order in ([field, *rings[:6]], [*rings[:6], field]):
        path = OUTLINE_WRITERS[kind](tmp_path, order, SIZE)
        assert np.array_equal(read_labels(path, SIZE), labels_of(rings[:6], SIZE) - (labels_of([field], SIZE) == 0))
    assert uda.evaluate(path, save(tmp_path / "pred/a.tif", labels_of(rings, SIZE)))["mean"]["aji"] == 1


def test_a_large_nucleus_with_a_stray_mark_in_it_is_no_region(tmp_path):
    rings = [*random_rings(0)[:6], [[75, 20], [100, 12], [122, 30], [110, 55], [80, 50]], box(90, 30, 93, 33)]
    assert np.array_equal(read_labels(OUTLINE_WRITERS["aperio"](tmp_path, rings, SIZE), SIZE), labels_of(rings, SIZE))


def test_qupaths_hierarchy_tiles_cells_and_ignored_areas(tmp_path):
    rings, frame = random_rings(0), box(0, 0, 130, 100)
    cells = [feature(frame, "cell") | {"nucleusGeometry": feature(ring, "")["geometry"]} for ring in rings]
    others = [feature(frame, "tmaCore"), feature(frame, "") | {"properties": {"object_type": "tile"}}]
    fold = feature(box(0, 92, 130, 100), "annotation", classification={"name": "Ignore*"})
    path = text(tmp_path / "a.geojson", [feature(frame, "annotation", childObjects=cells), *others, fold])
    expected = labels_of(rings, SIZE)
    expected[92:] = -1
    assert np.array_equal(read_labels(path, SIZE), expected)


def test_ellipses_and_holes_of_aperio_and_imagej(tmp_path):
    y, x = np.indices(SIZE) + 0.5
    oval = ((x - 40) / 30) ** 2 + ((y - 30) / 20) ** 2 < 1
    roifile.ImagejRoi(roitype=roifile.ROI_TYPE.OVAL, left=10, top=10, right=70, bottom=50).tofile(tmp_path / "a.roi")
    assert (read_labels(tmp_path / "a.roi", SIZE) != oval).sum() < 6
    holes = [aperio_region(box(*corners), negative=1) for corners in ((35, 25, 45, 35), (100, 0, 130, 100))]
    ruler = aperio_region([(0, 0), (50, 90)], kind=4)
    labels = read_labels(aperio(tmp_path / "a.xml", [*holes, aperio_region([(10, 10), (70, 50)], kind=2), ruler]), SIZE)
    expected = oval.astype(int)
    expected[25:35, 35:45], expected[:, 100:] = 0, -1
    assert (labels != expected).sum() < 6


@pytest.mark.parametrize("seed", range(6))
def test_run_lengths_are_read_as_pycocotools_writes_them(tmp_path, seed):
    rng = np.random.default_rng(seed)
    mask = (rng.random(60) < 0.5).repeat(rng.geometric(0.05, 60))[:600].reshape(30, 20).T
    assert np.array_equal(read_labels(coco(tmp_path / "a.json", [encoded(mask)], mask.shape, iscrowd=1)) < 0, mask)


def test_cocos_parts_are_a_union_and_its_stems_may_repeat(tmp_path, cli):
    parts = [np.ravel(box(*corners)).tolist() for corners in ((10, 10, 30, 30), (20, 10, 40, 30))]
    images = [{"id": i, "file_name": f"p{i}/a.png", "height": 64, "width": 64} for i in (1, 2)]
    annotations = [{"image_id": i, "segmentation": parts[:i]} for i in (1, 2)]
    text(tmp_path / "set/labels.json", {"images": images, "annotations": annotations})
    for index, right in ((1, 30), (2, 40)):
        save(tmp_path / f"set/images/p{index}/a.png", np.zeros((64, 64), np.uint8))
        save(tmp_path / f"pred/p{index}/a.tif", labels_of([box(10, 10, right, 30)], (64, 64)))
    assert uda.evaluate(tmp_path / "set", tmp_path / "pred")["mean"]["aji"] == 1
    one = text(tmp_path / "one.json", {"images": images[:1], "annotations": annotations[:1]})
    save(tmp_path / "masks/a.tif", np.zeros((64, 64), np.uint8))
    save(tmp_path / "masks/b.tif", np.zeros((64, 64), np.uint8))
    assert "lacks these images:\n  - b" in cli("evaluate", tmp_path / "masks", one, status=1)


def borders(labels):
    from skimage.segmentation import find_boundaries

    return np.uint8(np.where(find_boundaries(labels), 2, labels > 0))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda labels: np.uint8(labels == 0) * 255, "covers 8\\d%"),
        (lambda labels: np.ones_like(labels), "covers 100%"),
        (lambda labels: np.arange(130).reshape(10, 13).repeat(10, 0).repeat(10, 1) + 1, "no background"),
        (borders, "rings"),
        (lambda labels: np.uint8((np.indices(SIZE) % 30 == 20).all(axis=0)), "dots"),
    ],
)
def test_labels_that_cannot_be_nuclei_are_refused_but_such_a_prediction_is_scored(tmp_path, cli, spoil, cause):
    truth = labels_of(random_rings(0), SIZE)
    path = save(tmp_path / "set/masks/a.tif", spoil(truth))
    with pytest.raises(UserError, match=f"a.tif.*{cause}"):
        INSTANCE.read_labels(path)
    save(tmp_path / "set/images/a.tif", np.uint8(truth))
    assert "No problems" not in cli("data", "check", tmp_path / "set", "--sheet", tmp_path / "sheet.png", status=1)
    assert uda.evaluate(save(tmp_path / "truth/a.tif", truth), path)["mean"]["aji"] < 0.9


def test_a_region_file_keeps_its_polygons_less_holes_and_ignored_areas(tmp_path):
    ring = {"type": "Polygon", "coordinates": [box(0, 0, 100, 100), box(40, 40, 60, 60)]}
    ignored = feature(box(0, 0, 10, 200), "annotation", classification={"name": "Ignore*"})
    regions = Regions(text(tmp_path / "a.geojson", [ring, ignored]))
    assert regions.contain(np.full(4, 50), np.array([5, 20, 50, 150])).tolist() == [0, 1, 0, 0]
    assert [regions.reach(window) for window in ((0, 0, 30, 30), (45, 45, 55, 55), (150, 0, 160, 9))] == [1, 0, 0]


def test_real_imagej_rois_match_their_mask(real_data):
    truth = read_labels(next(real_data.glob("dapi/train/masks/bone_20x_2.*")))
    drawn = read_labels(real_data / "formats/bone_20x_2_RoiSet.zip", truth.shape)
    assert uda.evaluate(truth, drawn)["object_f1"] > 0.97
