import json
from types import SimpleNamespace

import cv2
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import tifffile
import torch
from detectron2.layers import paste_masks_in_image
from helpers import same_objects, save
from pycocotools.coco import COCO
from scipy.ndimage import binary_fill_holes
from skimage.measure import regionprops_table

import uda
from uda.datasets.phantom import stained_phantom
from uda.objects.labels import read_labels
from uda.segment.backend import Objects
from uda.segment.instances import InstancePredictor
from uda.segment.tiling import plan_tiles
from uda.trained.pasting import paste_masks


@pytest.fixture(scope="module")
def model(trained):
    return uda.load(trained)


@pytest.fixture(scope="module")
def field():
    return stained_phantom(np.random.default_rng(5), 600)


def aji(first, second):
    return uda.evaluate(first, second)["aji"]


@pytest.mark.parametrize("seed", range(20))
def test_tile_cores_cover_the_image_once(seed):
    rng = np.random.default_rng(seed)
    shape, size = tuple(rng.integers(1, 900, 2).tolist()), int(rng.integers(128, 600))
    covered = np.zeros(shape, int)
    for tile in plan_tiles(shape, size, 48, 16):
        top, left, bottom, right = tile.window
        assert top % 16 == left % 16 == 0
        assert max(bottom - top, right - left) <= size
        covered[tile.core[0] : tile.core[2], tile.core[1] : tile.core[3]] += 1
    assert (covered == 1).all()


def test_pasting_is_detectron2s():
    y, x = np.mgrid[:28, :28]
    soft, box = (
        np.float32(1.3 - np.hypot(y - 12, (x - 15) / 1.1) / 15)[None].clip(0, 1),
        np.float32([[3.3, 7.8, 41.2, 30.1]]),
    )
    taken = paste_masks(box.repeat(2, 0), soft.repeat(2, 0), (40, 50), 0.5)
    assert taken.max() == 1
    assert (taken != paste_masks_in_image(torch.tensor(soft), torch.tensor(box), (40, 50))[0].numpy()).sum() <= 2


def test_tiled_agrees_with_whole(trained, model, field):
    whole, tiled = model.predict(field[0]), uda.load(trained, tile=224).predict(field[0])
    assert aji(whole, tiled) >= (0.99 if (trained / "model.onnx").exists() else 0.95)
    assert abs(int(whole.max()) - int(tiled.max())) <= 2


def test_the_fast_path_agrees_with_detectron2s_inference(mask_rcnn, field):
    model = uda.load(mask_rcnn)
    pixels, truth = field[0][:320, :320], field[1][:320, :320]
    with torch.no_grad():
        found = model.backend.model([{"image": torch.tensor(pixels).permute(2, 0, 1)}])[0]["instances"]
    plain = np.zeros_like(truth)
    for value, mask in reversed(list(enumerate(found.pred_masks.cpu().numpy(), 1))):
        plain[mask] = value
    assert aji(truth, model.predict(pixels)) > aji(truth, plain) - 0.01


def test_no_cap_drops_any_of_1500_nuclei(trained):
    pixels, truth = stained_phantom(np.random.default_rng(1), 1300, area_each=1000)
    assert truth.max() > 1500
    found = uda.load(trained, tile=2048).predict(pixels)
    assert found.max() > 1500
    assert uda.evaluate(truth, found)["object_f1"] > 0.85


def test_averaged_views_stay_on_the_nuclei(trained, model, field):
    pixels, truth = field[0][:203, :317], field[1][:203, :317]
    averaged, plain = uda.load(trained, views=8).predict(pixels), model.predict(pixels)
    assert aji(truth, averaged) > aji(truth, plain) - 0.01
    assert aji(plain, averaged) < 0.995


def test_eight_views_make_a_turned_image_give_the_turned_result(trained, model, field):
    pixels = field[0][:192, :192]
    one, eight = (
        aji(each.predict(pixels, 0.25), np.rot90(each.predict(np.rot90(pixels), 0.25), -1))
        for each in (model, uda.load(trained, views=8))
    )
    assert eight > max(0.98, one + 0.01)


def test_blank_images_hold_nothing(model, field):
    rng = np.random.default_rng(0)
    for level, noise, shape in (
        (240, 4, (200, 200, 3)),
        (205, 8, (200, 200, 3)),
        (0, 0, (99, 99, 3)),
        (9, 3, (200, 200)),
    ):
        assert not model.predict(rng.normal(level, noise, shape).clip(0, 255).astype(np.uint8)).any()
    for blank in (0, 245):
        half = field[0].copy()
        half[:, 300:] = blank
        found = model.predict(half)
        assert not found[:, 305:].any()
        assert aji(field[1][:, :280], found[:, :280]) > 0.6


def test_a_nucleus_as_clear_as_glass_inside_is_kept_and_a_detection_on_glass_is_not():
    pixels, labels = np.full((128, 128, 3), 240, np.uint8), np.zeros((128, 128), np.int32)
    pixels[:, :64] = 220, 150, 190
    for value, centre in enumerate([(30, 30), (100, 30), (76, 90), (105, 100)], 1):
        cv2.circle(labels, centre, 13, value, cv2.FILLED)
    pixels[labels == 1] = 240
    for centre in ((30, 30), (100, 30)):
        cv2.circle(pixels, centre, 11, (90, 50, 130), 2)
    backend = SimpleNamespace(grid=16, threaded=False, find=lambda *_: Objects(labels, np.ones(4, np.float32)))
    found = InstancePredictor(uda.load("nuclei").card, backend).predict(pixels, 0.25)
    assert same_objects(found, labels * (labels <= 2))


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (61, 47)])
def test_small_and_odd_sizes(model, field, shape):
    assert model.predict(field[0][: shape[0], : shape[1]]).shape == shape


def test_a_20x_field_gives_like_nuclei_in_its_own_coordinates(model, field):
    at_40x = model.predict(field[0], 0.25)
    at_20x = model.predict(cv2.resize(field[0], (300, 300), interpolation=cv2.INTER_AREA), 0.5)
    assert at_20x.max() == pytest.approx(at_40x.max(), rel=0.05)
    assert aji(at_40x, at_20x.repeat(2, 0).repeat(2, 1)) > 0.75


def test_all_formats_hold_the_same_nuclei(trained, field, cli, tmp_path):
    image, out = save(tmp_path / "=a b.png", field[0][:256, :300]), tmp_path / "out"
    cli("predict", trained, image, "--output", out, "--format", "labels,geojson,csv,coco,overlay", "--pixel-size", 0.25)
    labels = tifffile.imread(out / "=a b.tif")
    for name in ("=a b.geojson", "=a b.json"):
        outlined = read_labels(out / name, labels.shape)
        assert same_objects(outlined * (labels > 0), labels)
        assert not outlined[~binary_fill_holes(labels)].any()
    assert len(COCO(out / "=a b.json").anns) == labels.max() > 30
    for feature in json.loads((out / "=a b.geojson").read_text())["features"]:
        (ring,) = feature["geometry"]["coordinates"]
        assert (feature["type"], feature["properties"]["objectType"], ring[0]) == ("Feature", "detection", ring[-1])
        assert len(set(map(tuple, ring))) == len(ring) - 1
    table = pd.read_csv(out / "=a b.csv")
    expected = regionprops_table(
        labels, properties=["area", "centroid", "axis_major_length", "eccentricity", "perimeter_crofton"]
    )
    assert set(table["image"]) == {"'=a b"}
    assert np.allclose(table["area_um2"], expected["area"] / 16)
    assert np.allclose(table["x_px"], expected["centroid-1"] + 0.5, atol=1e-3)
    assert np.allclose(table["major_axis_px"], expected["axis_major_length"], atol=1e-3)
    assert np.allclose(table["eccentricity"], expected["eccentricity"], atol=1e-3)
    assert np.median(table["perimeter_px"] / expected["perimeter_crofton"]) == pytest.approx(1, abs=0.03)
    assert (out / "overlays/=a b.png").exists()


def test_more_cores_write_the_same_files(dense, field, cli, tmp_path, monkeypatch):
    for name, side in (("a", 600), ("b", 300), ("c", 200)):
        save(tmp_path / f"images/{name}.png", field[0][:side, :side])
    options = ("--tile", 224, "--format", "labels,geojson,csv", "--output")
    cli("predict", dense, tmp_path / "images", *options, tmp_path / "one")
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: 3)
    monkeypatch.delenv("OMP_NUM_THREADS")
    cli("predict", dense, tmp_path / "images", *options, tmp_path / "files")
    cli("predict", dense, tmp_path / "images/a.png", *options, tmp_path / "tiles")
    made = [*tmp_path.glob("files/[abc].*"), *tmp_path.glob("tiles/a.*")]
    assert len(made) == 12
    assert all(path.read_bytes() == (tmp_path / "one" / path.name).read_bytes() for path in made)


def test_a_batch_outlives_a_bad_file_resumes_and_overwrites_nothing_foreign(trained, field, cli, tmp_path):
    images, out = save(tmp_path / "images/b.tif", field[0][:99, :99]).parent, tmp_path / "out"
    (images / "a.png").write_bytes(b"broken")
    printed = cli("predict", trained, images, "--output", out, status=1)
    assert "a.png: cannot be read" in printed
    assert ("px wide" if (trained / "model.onnx").exists() else "native scale") in printed
    save(images / "a.png", field[0][:99, :99])
    assert "b: done before" in cli("predict", trained, images, "--output", out)
    assert "done before" not in cli("predict", trained, images, "--output", out, "--pixel-size", 0.3)
    assert "b.tif exists" in cli("predict", trained, images / "b.tif", "--output", images, status=1)
    assert tifffile.imread(images / "b.tif").shape == (99, 99, 3)


def test_a_slide_as_target_and_input_with_a_region(trained, tiny, field, cli, tmp_path):
    pixels = np.full((2100, 1800, 3), 244, np.uint8)
    pixels[700:1300, 800:1400] = field[0]
    description = "Aperio Image Library\n1800x2100|MPP = 0.25"
    tifffile.imwrite(
        tmp_path / "s.svs", pixels, tile=(256, 256), description=description, metadata=None, compression="zlib"
    )
    region = {"type": "Polygon", "coordinates": [[[0, 0], [1100, 0], [1100, 2100], [0, 2100], [0, 0]]]}
    (tmp_path / "left.geojson").write_text(json.dumps(region))
    cli(
        "predict",
        trained,
        tmp_path / "s.svs",
        "--output",
        tmp_path / "out",
        "--region",
        tmp_path / "left.geojson",
        "--format",
        "labels,overlay",
    )
    with tifffile.TiffFile(tmp_path / "out/s.tif") as tiff:
        labels, reduced = (level.asarray() for level in tiff.series[0].levels[:2])
        assert tiff.pages.first.is_tiled
    assert np.array_equal(reduced, labels[::4, ::4])
    assert aji(field[1][:, :280], labels[700:1300, 800:1080]) > 0.6
    assert not labels[:, 1125:].any()
    uda.train(
        tmp_path / "run",
        config=str(tiny),
        target=tmp_path / "s.svs",
        settings={"DATA.TARGET_MEGAPIXELS": 0.1, "TEACHER.ROUNDS": 0},
    )
    assert uda.load(tmp_path / "run").pixel_size == 0.25


@pytest.mark.parametrize(("changed", "tiles_run"), [((), 6), (("--views", 2), 9)])
def test_a_stopped_slide_goes_on_from_its_last_tile_unless_options_change(
    trained, field, cli, tmp_path, monkeypatch, changed, tiles_run
):
    slide = tmp_path / "s.1.svs"
    tifffile.imwrite(slide, field[0], tile=(256, 256), description="Aperio Image Library\n|MPP = 0.25", metadata=None)
    command = ("predict", trained, slide, "--tile", 288, "--format", "geojson,csv", "--output")
    cli(*command, tmp_path / "straight", *changed)
    detect, calls = InstancePredictor._segment, []

    def stopping_once(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return detect(*arguments)

    monkeypatch.setattr(InstancePredictor, "_segment", stopping_once)
    cli(*command, tmp_path / "out", status=130)
    journal = tmp_path / "out/.uda/s.1.tiles"
    journal.write_bytes(journal.read_bytes() + b"[3,[[12,")
    cli(*command, tmp_path / "out", *changed)
    assert len(calls) == 4 + tiles_run
    assert not journal.exists()
    for name in ("s.1.geojson", "s.1.csv"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "straight" / name).read_bytes()


def test_foreign_and_future_model_files_are_refused(tmp_path):
    torch.save({"a": torch.ones(1)}, tmp_path / "pickled.pt")
    safetensors.torch.save_file({"a": torch.ones(1)}, tmp_path / "other.safetensors")
    safetensors.torch.save_file({"a": torch.ones(1)}, tmp_path / "future.safetensors", {"format_version": "99"})
    for name, cause in (
        ("pickled.pt", "cannot be read"),
        ("other.safetensors", "not a uda model"),
        ("future.safetensors", "newer uda"),
    ):
        with pytest.raises(uda.UserError, match=cause):
            uda.load(tmp_path / name)
