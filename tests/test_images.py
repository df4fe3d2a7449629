import struct
import zlib

import numpy as np
import pytest
import tifffile
from helpers import picture_of, save, three_blobs, unbalanced
from PIL import Image
from skimage.color import rgb2hed

from uda import UserError
from uda.imaging import survey
from uda.imaging.calibration import AS_STORED, Given
from uda.imaging.rasters import open_raster
from uda.imaging.stains import haematoxylin
from uda.objects.labels import read_labels

INSIDE = three_blobs() > 0
STAINED = np.where(INSIDE[..., None], (80, 40, 120), (230, 180, 210)).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "low", "high", "dtype"),
    [
        ("a.tif", 120, 4095, np.uint16),
        ("a.png", 120, 4095, np.uint16),
        ("a.tif", 32_900, 36_000, np.uint16),
        ("a.tif", -0.2, 37.5, np.float32),
        ("a.tif", 0.001, 0.01, np.float64),
        ("a.bmp", 3, 60, np.uint8),
    ],
)
def test_fluorescence_is_stretched(tmp_path, name, low, high, dtype):
    raster = open_raster(save(tmp_path / name, np.where(INSIDE, high, low).astype(dtype)))
    assert raster.calibration.stains.kind == "fluorescence"
    assert np.array_equal(raster.whole()[..., 0], ~INSIDE * 255)


@pytest.mark.parametrize(
    ("name", "array", "options"),
    [
        ("rgba.png", np.dstack([STAINED, np.full(INSIDE.shape, 255, np.uint8)]), {}),
        ("wide.tif", STAINED.astype(np.uint16) * 257, {}),
        ("float.tif", STAINED.astype(np.float32) / 255, {"photometric": "rgb"}),
        ("big.tif", STAINED, {"bigtiff": True, "compression": "lzw"}),
        ("planar.tif", STAINED.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
        ("rgb.ome.tif", STAINED, {}),
    ],
)
def test_brightfield_counts_from_its_own_white(tmp_path, name, array, options):
    path = save(tmp_path / name, array, **options)
    assert np.array_equal(unbalanced(path), STAINED)
    assert np.array_equal(picture_of(path), np.rint(255.0 * STAINED / STAINED[0, 0]))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_palette_image_gives_its_colours(tmp_path, suffix):
    Image.fromarray(STAINED).quantize(2).save(tmp_path / f"a{suffix}")
    assert np.abs(unbalanced(tmp_path / f"a{suffix}").astype(int) - STAINED).max() <= 1


def test_jpeg_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / "a.jpg", np.rot90(STAINED).copy(), exif=exif, quality=95)
    assert np.array_equal(unbalanced(path)[..., 1] < 110, INSIDE)


def test_a_blank_background_chooses_neither_the_channel_nor_the_range(tmp_path, monkeypatch):
    def all_but_a_corner(overview):
        return np.uint8(255) * (np.indices(overview.grey.shape).max(axis=0) > 5)

    monkeypatch.setattr(survey, "ground_of", all_but_a_corner)
    blue = np.uint8(INSIDE[..., None] * (0, 0, 200))
    assert np.array_equal(picture_of(save(tmp_path / "a.png", blue))[..., 0], INSIDE * 255)


def test_one_false_colour_needs_no_channel(tmp_path):
    blue = np.dstack([0 * INSIDE, 0 * INSIDE, 200 * INSIDE]).astype(np.uint8)
    assert np.array_equal(picture_of(save(tmp_path / "a.png", blue))[..., 0], INSIDE * 255)


def test_channels_are_listed_then_chosen(tmp_path):
    stack = np.stack([~INSIDE, INSIDE, ~INSIDE]).astype(np.uint16) * 900
    metadata = {"axes": "CYX", "Channel": {"Name": ["GFP", "DAPI", "Cy5"]}, "PhysicalSizeX": 0.65}
    path = save(tmp_path / "a.ome.tif", stack, metadata=metadata, photometric="minisblack")
    with pytest.raises(UserError, match=r"a\.ome\.tif.*--channel: 0 \(GFP\), 1 \(DAPI\), 2 \(Cy5\)"):
        open_raster(path)
    for channel in ("dapi", "1"):
        raster = open_raster(path, Given(channel=channel))
        assert np.array_equal(raster.whole()[..., 0] < 255, INSIDE)
        assert raster.pixel_size == 0.65


def test_a_z_stack_is_named(tmp_path):
    path = save(tmp_path / "z.tif", np.zeros((5, 8, 8), np.uint8), imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(UserError, match="stack"):
        open_raster(path)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"resolution": (600, 600), "resolutionunit": "inch"}, None),
        ({"resolution": (40_000, 40_000), "resolutionunit": "centimeter"}, 0.25),
        ({"resolution": (2, 2), "imagej": True, "metadata": {"unit": "micron"}}, 0.5),
        ({}, None),
    ],
)
def test_pixel_size(tmp_path, options, expected):
    assert open_raster(save(tmp_path / "a.tif", STAINED, **options)).pixel_size == expected


def test_a_header_that_claims_a_huge_size_is_refused(tmp_path):
    png = bytearray(save(tmp_path / "a.png", STAINED).read_bytes())
    png[16:24] = struct.pack(">II", 200_000, 200_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    with tifffile.TiffFile(save(tmp_path / "a.tif", STAINED), mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[tag].overwrite(200_000)
    for name in ("a.png", "a.tif"):
        with pytest.raises(UserError, match="limit of 268,435,456"):
            open_raster(tmp_path / name)


def test_haematoxylin_is_that_of_scikit_image():
    rgb = np.random.default_rng(0).integers(1, 256, (16, 16, 3), np.uint8)
    assert np.allclose(haematoxylin(rgb), rgb2hed(rgb)[..., 0] * -np.log10(1e-6), atol=1e-4)


def test_real_formats(real_data):
    formats = real_data / "formats"
    slide = open_raster(formats / "cmu-1-small-region.svs", AS_STORED)
    assert slide.streams
    assert (slide.shape, slide.pixel_size) == ((2967, 2220), 0.499)
    whole = tifffile.imread(formats / "cmu-1-small-region.svs")
    assert np.abs(slide.read((900, 1000, 1100, 1300)).astype(int) - whole[900:1100, 1000:1300]).mean() < 1
    assert unbalanced(formats / "boxes.tiff").shape == (250, 300, 3)
    ome = next(formats.glob("*.ome.tiff"))
    with pytest.raises(UserError, match=r"--channel: 0 .* 4 \("):
        open_raster(ome)
    assert picture_of(ome, channel="2").max() == 255
    assert read_labels(formats / "Single_cells.geojson", (1000, 1000)).max() > 100
