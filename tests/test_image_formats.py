"""One picture in every supported form reads the same, and what is not understood is refused by name."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import picture_of, save, unbalanced
from microscope_writers import write_czi, write_zarr
from PIL import Image
from skimage.color import rgb2lab

from uda import UserError
from uda.datasets.named import find_dataset
from uda.datasets.phantom import fluorescence_phantom, stained_phantom
from uda.imaging.calibration import AS_STORED, Given
from uda.imaging.rasters import open_raster
from uda.objects.labels import read_labels


def planes(pixels):
    return np.moveaxis(pixels, 2, 0)


def wide(pixels, bits):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def tiff(name="a.tif", change=lambda pixels: pixels, **options):
    return lambda folder, pixels: save(folder / name, change(pixels), **options)


def by_pillow(name, mode, **options):
    return lambda folder, pixels: Image.fromarray(pixels).convert(mode).save(folder / name, **options) or folder / name


def wide_png(folder, pixels):
    (folder / "a.png").write_bytes(imagecodecs.png_encode(wide(pixels, 12)))
    return folder / "a.png"


def as_lab(pixels):
    return np.rint(rgb2lab(pixels) * (2.55, 1, 1)).astype(np.int16).astype(np.uint8)


def czi(folder, pixels):
    return write_czi(folder / "a.czi", [{"data": pixels[..., ::-1]}], scale_x=0.25e-6, scale_y=0.25e-6)


def ome_zarr(folder, stack):
    return write_zarr(folder / "a.ome.zarr", [stack], "cyx", "nanometer", [1, 250, 250])


def channels(*names):
    return {"photometric": "minisblack", "metadata": {"axes": "CYX", "Channel": {"Name": list(names)}}}


STAINED_FORMS = {
    **{f"{bits} bits": tiff(change=lambda pixels, bits=bits: wide(pixels, bits)) for bits in (10, 12, 14, 16)},
    "stated bits": tiff("a.ome.tif", lambda pixels: wide(pixels, 12), metadata={"SignificantBits": 12}),
    "wrongly stated bits": tiff("a.ome.tif", lambda pixels: wide(pixels, 16), metadata={"SignificantBits": 12}),
    "12 bits as floats": tiff(change=lambda pixels: np.float32(wide(pixels, 12)), photometric="rgb"),
    "12 bits in a png": wide_png,
    "big-endian": tiff(change=lambda pixels: wide(pixels, 16), byteorder=">"),
    "named channels": tiff("a.ome.tif", planes, **channels("Red", "Green", "Blue")),
    "channels backwards": tiff("a.ome.tif", lambda pixels: planes(pixels)[::-1], **channels("B", "G", "R")),
    "unnamed channels": tiff(change=planes, imagej=True, metadata={"axes": "CYX"}),
    "cmyk": by_pillow("a.tif", "CMYK"),
    "ycbcr": by_pillow("a.tif", "YCbCr"),
    "lab": tiff(change=as_lab, photometric="cielab"),
    "webp": by_pillow("a.webp", "RGB", lossless=True),
    "jpeg 2000": by_pillow("a.jp2", "RGB"),
    "qptiff": lambda folder, pixels: save(folder / "a.tif", pixels, tile=(32, 32)).rename(folder / "a.qptiff"),
    "czi": czi,
    "ome-zarr": lambda folder, pixels: ome_zarr(folder, planes(pixels)),
}


@pytest.mark.parametrize("form", STAINED_FORMS)
def test_every_form_of_a_stained_image_reads_the_same(form, tmp_path):
    pixels = stained_phantom(np.random.default_rng(len(form)), 96)[0][:70]
    path, rounding = STAINED_FORMS[form](tmp_path, pixels), 4 if form in ("lab", "ycbcr") else 1
    assert np.abs(unbalanced(path).astype(int) - pixels).max() <= rounding
    raster = open_raster(path)
    assert raster.calibration.stains.kind == "he"
    assert np.abs(raster.whole().astype(int) - picture_of(save(tmp_path / "plain.png", pixels))).max() <= 2 * rounding
    assert raster.pixel_size == (0.25 if form in ("czi", "ome-zarr") else None)


RAMP = np.tile(np.arange(256, dtype=np.uint16) * 256, (3, 1)) * np.uint16([[1], [0], [0]])
GLOWING_FORMS = {
    "colour table": tiff(imagej=True, colormap=RAMP, metadata={"axes": "CYX"}),
    "side by side": tiff(
        change=lambda stack: stack.transpose(1, 2, 0), photometric="minisblack", planarconfig="contig", extrasamples=[0]
    ),
    "white is zero": tiff(change=np.invert, photometric="miniswhite"),
    "pages": tiff(metadata=None),
    "four planes": tiff(change=lambda stack: np.r_[stack, stack], photometric="rgb", planarconfig="separate"),
    "ome-zarr": ome_zarr,
}


@pytest.mark.parametrize("form", GLOWING_FORMS)
def test_every_form_of_two_channels_keeps_both(form, tmp_path):
    stack = np.uint8([fluorescence_phantom(np.random.default_rng(seed), 64)[0] // 16 for seed in (0, 1)])
    path = GLOWING_FORMS[form](tmp_path, stack)
    with pytest.raises(UserError, match="--channel"):
        open_raster(path)
    for index, plane in enumerate(stack):
        expected = picture_of(save(tmp_path / "plain.png", plane))
        assert np.array_equal(picture_of(path, channel=str(index)), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_obeyed_as_pillow_does(orientation, tmp_path):
    from PIL import ImageOps

    pixels, exif = stained_phantom(np.random.default_rng(0), 40)[0][:30], Image.Exif()
    exif[274] = orientation
    shown = np.asarray(ImageOps.exif_transpose(Image.open(save(tmp_path / "a.png", pixels, exif=exif))))
    for path in (tmp_path / "a.png", save(tmp_path / "a.tif", pixels, extratags=[(274, "H", 1, orientation)])):
        assert np.array_equal(unbalanced(path), shown)


@pytest.mark.parametrize("options", [{"photometric": "miniswhite"}, {"photometric": "palette", "colormap": RAMP}])
def test_a_mask_gives_its_stored_values(options, tmp_path):
    labels = stained_phantom(np.random.default_rng(0), 96)[1]
    assert np.array_equal(read_labels(save(tmp_path / "a.tif", labels.astype(np.uint8), **options)), labels)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([labels, 0 * labels, 0 * labels]).astype("u2")))
    assert np.array_equal(read_labels(tmp_path / "a.png"), labels)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        *(({"imagej": True, "metadata": {"unit": unit}}, 0.5) for unit in ("microns", "Micrometer", "\\u00B5m", "um")),
        ({"imagej": True, "metadata": {"unit": "inch"}, "resolution": (50_800, 50_800)}, 0.5),
        ({"imagej": True, "metadata": {"unit": "pixel"}}, None),
        ({"description": "ImageJ=\n", "metadata": None, "resolution": (2e4, 2e4), "resolutionunit": "centimeter"}, 0.5),
        ({"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}}, 0.5),
    ],
)
def test_pixel_size_in_any_spelling(options, expected, tmp_path):
    path = save(tmp_path / "a.tif", np.zeros((8, 8), np.uint8), **{"resolution": (2, 2)} | options)
    assert open_raster(path).pixel_size == expected


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.tif", {"photometric": "cfa"}, "CFA"),
        ("a.tif", {"imagej": True, "resolution": (2, 4), "metadata": {"unit": "um"}}, "square"),
        ("a.vsi", {"format": "png"}, "OME-TIFF"),
        ("a.dcm", {"format": "png"}, "OpenSlide"),
        ("a.png", {"save_all": True, "append_images": [Image.new("L", (8, 8), 9)]}, "frames"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(name, options, cause, tmp_path):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        open_raster(save(tmp_path / name, np.zeros((8, 8), np.uint8), **options))


def test_each_image_of_a_file_is_an_input_but_its_label_and_preview_are_not(tmp_path):
    images = [stained_phantom(np.random.default_rng(side), side)[0] for side in (128, 64, 40)]
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for pixels, name, size in zip(images, ("left", "right", "label image"), (0.25, 0.5, 1), strict=True):
            file.write(pixels, metadata={"Name": name, "PhysicalSizeX": size})
    with tifffile.TiffWriter(tmp_path / "b.tif") as file:
        for pixels, kind in zip(images, (0, 0, 1), strict=True):
            file.write(pixels, metadata=None, subfiletype=kind)
    samples = find_dataset(str(tmp_path)).samples
    assert [sample.name for sample in samples] == ["a", "a#2", "b", "b#2"]
    rasters = [open_raster(sample.image) for sample in samples]
    assert all(np.array_equal(unbalanced(each.image), images[index % 2]) for index, each in enumerate(samples))
    assert [raster.pixel_size for raster in rasters] == [0.25, 0.5, None, None]


@pytest.mark.parametrize("kind", ["rgb", "planar", "channels"])
@pytest.mark.parametrize(
    "options",
    [
        {"tile": (48, 32), "compression": "jpeg2000", "compressionargs": {"reversible": True}},
        {"tile": (64, 64), "compression": "zlib", "predictor": True},
        {"rowsperstrip": 7, "compression": "lzw"},
        {},
    ],
)
def test_a_large_tiff_is_streamed_from_its_pyramid(kind, options, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    colour = wide(stained_phantom(rng, 300)[0], 12)
    glow = np.dstack([fluorescence_phantom(rng, 300)[0] for _ in range(4)])
    layout = {"photometric": "minisblack" if kind == "channels" else "rgb"}
    layout |= {"planarconfig": "separate"} if kind == "planar" else {}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", byteorder="<" if "compressionargs" in options else ">") as file:
        for step, level in ((1, {"subifds": 1}), (4, {"subfiletype": 1})):
            pixels = (glow if kind == "channels" else colour)[::step, :260:step]
            file.write(pixels if kind == "rgb" else planes(pixels), **layout, **level, **options)
    given = Given(channel="2" if kind == "channels" else None)
    whole = open_raster(tmp_path / "a.ome.tif", given)
    monkeypatch.setattr("uda.imaging.readers.tiff.MAX_IMAGE_PIXELS", 1000)
    slide = open_raster(tmp_path / "a.ome.tif", given)
    assert slide.streams
    assert slide.calibration.stains.kind == whole.calibration.stains.kind == ("fluorescence" if given.channel else "he")
    for top, left in rng.integers(0, 150, (5, 2)).tolist():
        window = (top, left, top + 150, left + 110)
        assert np.array_equal(slide.read(window), whole.read(window))
    assert np.array_equal(slide.read((0, 0, 300, 260), (75, 65)), whole.whole()[::4, ::4])


def test_a_slide_counts_from_the_corner_of_its_scan_as_qupath_does(tmp_path):
    pixels, sparse = stained_phantom(np.random.default_rng(0), 256)[0], tmp_path / "a.tif"
    with tifffile.TiffFile(save(sparse, pixels, tile=(64, 64), compression="zlib", metadata=None), mode="r+") as file:
        counts = np.reshape(file.pages.first.databytecounts, (4, 4))
        counts[:2], counts[:, 0], counts[3, 3] = 0, 0, 0
        file.pages.first.tags["TileByteCounts"].overwrite(counts.ravel().tolist())
    pixels[192:, 192:] = 255
    assert np.array_equal(unbalanced(sparse), pixels[128:, 64:])


def test_a_tiff_that_is_cut_off_is_refused(tmp_path):
    path = save(tmp_path / "a.tif", stained_phantom(np.random.default_rng(0))[0], tile=(64, 64))
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(UserError, match="fewer pixels"):
        open_raster(path)


def test_a_real_slide_reads_as_openslide_reads_it(real_data):
    import openslide

    path = real_data / "formats/cmu-1-small-region.svs"
    expected = np.asarray(openslide.OpenSlide(path).read_region((1000, 900), 0, (700, 500)))[..., :3]
    assert np.abs(open_raster(path, AS_STORED).read((900, 1000, 1400, 1700)).astype(int) - expected).max() <= 1
