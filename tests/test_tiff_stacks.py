"""A TIFF keeps its z and time axes, and planes that it does not name are not guessed at."""

import numpy as np
import pytest
import tifffile
from helpers import picture_of, save

from uda import UserError
from uda.datasets.sorting import images_in
from uda.imaging.rasters import open_raster
from uda.imaging.readers import open_source, read_stored
from uda.objects.labels import read_labels

FILM = np.random.default_rng(0).integers(0, 255, (2, 5, 3, 40, 48), np.uint8)  # TZCYX
OME, IMAGEJ = {"PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm"}, {"spacing": 2, "unit": "um"}


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("axes", "stated", "options"),
    [
        ("TZCYX", IMAGEJ, {"imagej": True}),
        ("TZCYX", IMAGEJ, {"imagej": True, "truncate": True}),
        ("TZYXS", IMAGEJ, {"imagej": True, "compression": "zlib"}),
        ("CZTYX", OME, {"ome": True, "photometric": "minisblack", "compression": "zlib", "tile": (16, 16)}),
        ("ZTSYX", OME, {"ome": True, "photometric": "rgb", "planarconfig": "separate", "compression": "lzw"}),
        ("TCZYX", OME, {"ome": True, "photometric": "minisblack", "byteorder": ">"}),
    ],
)
def test_any_plane_of_a_stack_is_read(axes, stated, options, streams, tmp_path, monkeypatch):
    stored = FILM.transpose(["TZCYX".index(axis) for axis in axes.replace("S", "C")])
    path = save(tmp_path / "a.tif", stored, metadata={"axes": axes} | stated, **options)
    with pytest.raises(UserError, match="stack of 2 frames × 5 z planes"):
        open_source(path)
    if streams:
        monkeypatch.setattr("uda.imaging.readers.tiff.MAX_IMAGE_PIXELS", 1000)
    source = open_source(path, allow_stack=True)
    assert (source.frames, source.depth, source.z_spacing, source.unnamed_planes) == (2, 5, 2, False)
    assert source.streams == (streams and "truncate" not in options)
    for place in np.ndindex(2, 5):
        plane, expected = source.plane(*place), FILM[place].transpose(1, 2, 0)
        assert np.array_equal(plane.whole().pixels, expected)
        if source.streams:
            assert np.array_equal(plane.read(0, (3, 20, 30, 41), [2, 0]), expected[3:30, 20:41, [2, 0]])
    with pytest.raises(IndexError):
        source.plane(2, 0)


def test_a_stack_hides_no_other_image_of_its_file(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(FILM[0, :, 0], metadata={"axes": "ZYX"})
        file.write(FILM[1, 0, 0])
    assert np.array_equal(read_stored(images_in(tmp_path / "a.ome.tif")[1]).pixels[..., 0], FILM[1, 0, 0])


@pytest.mark.parametrize(("metadata", "unnamed"), [(None, True), ({}, True), ({"axes": "CYX"}, False)])
def test_planes_with_no_axis_are_marked(metadata, unnamed, tmp_path):
    path = save(tmp_path / "a.tif", FILM[0, :, 0], photometric="minisblack", metadata=metadata)
    assert read_stored(path).unnamed_planes == unnamed


@pytest.mark.parametrize("pixels", [FILM[0].transpose(0, 2, 3, 1), FILM[:, :, 0]])
def test_unnamed_planes_that_cannot_all_be_channels_are_a_stack(pixels, tmp_path):
    path = save(tmp_path / "a.tif", pixels, photometric="rgb" if pixels.shape[-1] == 3 else "minisblack")
    with pytest.raises(UserError, match=r"stack.*channel"):
        open_source(path)


@pytest.mark.parametrize("count", [2, 3, 7])
def test_unnamed_planes_are_refused_with_both_readings_until_one_is_chosen(count, tmp_path):
    plane = np.pad(np.full((8, 8), 200, np.uint8), 16)  # like planes once passed for one grey image
    path = save(tmp_path / "a.tif", np.stack([plane] * count), photometric="minisblack", metadata=None)
    with pytest.raises(UserError, match=r"channels.*--channel.*stack"):
        open_raster(path)
    assert np.array_equal(picture_of(path, channel="1")[..., 0] > 0, plane > 0)


def test_a_mask_of_unnamed_planes_is_not_taken_for_colours(tmp_path):
    with pytest.raises(UserError, match="3 planes, as channels or a stack"):
        read_labels(save(tmp_path / "a.tif", FILM[0, 0] // 128, photometric="minisblack", metadata=None))
