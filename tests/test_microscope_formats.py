"""CZI, ND2, LIF and OME-Zarr give back the pixels, sizes and names that were put in."""

import json
import re
import sys
import tracemalloc

import numpy as np
import pytest
from microscope_writers import as_pyramid_block, lif_series, write_czi, write_lif, write_nd2, write_zarr
from scipy.ndimage import binary_dilation

from uda import UserError
from uda.datasets.sorting import images_in
from uda.imaging.images import GREY, RGB
from uda.imaging.readers import image_names, open_source, read_stored


def noise(*shape, top=255):
    return np.random.default_rng(0).integers(1, top, shape, np.uint8 if top < 256 else np.uint16)


def colour_lif(folder, pixels, size, padding=0):
    stored = np.zeros((len(pixels), pixels.shape[1] + padding, 3), pixels.dtype)
    stored[:, : pixels.shape[1]] = pixels[..., ::-1]
    microns = size and {"X": size, "Y": size}
    return write_lif(folder / "a.lif", lif_series("s", stored[:, : pixels.shape[1]], "YXC", microns, tags=(3, 2, 1)))


COLOUR_FORMS = {
    "czi": lambda folder, pixels, size: write_czi(
        folder / "a.czi", [{"data": pixels[..., ::-1]}], scale_x=(size or 0) * 1e-6, scale_y=(size or 0) * 1e-6
    ),
    "nd2": lambda folder, pixels, size: write_nd2(folder / "a.nd2", pixels[None, None, ..., ::-1].copy(), ["c"], size),
    "lif": colour_lif,
    "lif with padded rows": lambda *arguments: colour_lif(*arguments, padding=2),
}


@pytest.mark.parametrize("size", [0.5, 1.0, None])
@pytest.mark.parametrize("form", COLOUR_FORMS)
def test_colour_is_rgb_and_a_pixel_size_is_never_invented(form, size, tmp_path):
    pixels = noise(20, 30, 3)
    image = read_stored(COLOUR_FORMS[form](tmp_path, pixels, size))
    assert np.array_equal(image.pixels, pixels)
    assert (image.channels, image.pixel_size) == (RGB, pytest.approx(size))


NAMES = ("GFP", "DAPI")
# Each takes (z, channel, y, x), with voxels of 0.5 × 0.5 × 2.5 µm.
STACK_FORMS = {
    "czi": lambda folder, stack: write_czi(
        folder / "a.czi",
        [{"data": stack[z, c], "plane": {"Z": z, "C": c}} for z, c in np.ndindex(stack.shape[:2])],
        channel_names=dict(enumerate(NAMES)),
        **{"scale_x": 0.5e-6, "scale_y": 0.5e-6, "scale_z": 2.5e-6},
    ),
    "nd2": lambda folder, stack: write_nd2(folder / "a.nd2", stack.transpose(0, 2, 3, 1)[None].copy(), NAMES, 0.5),
    "compressed nd2": lambda folder, stack: write_nd2(
        folder / "a.nd2", stack.transpose(0, 2, 3, 1)[None].copy(), NAMES, 0.5, compressed=True
    ),
    "lif": lambda folder, stack: write_lif(
        folder / "a.lif", lif_series("s", stack, "ZCYX", {"X": 0.5, "Y": 0.5, "Z": 2.5}, dyes=NAMES, bits=12)
    ),
    "zarr 0.4": lambda folder, stack: write_zarr(
        folder / "a.zarr", [stack], "zcyx", "micrometer", [2.5, 1, 0.5, 0.5], labels=NAMES
    ),
    "sharded zarr 0.5": lambda folder, stack: write_zarr(
        *(folder / "a.zarr", [stack], "zcyx", "nanometer", [2500, 1, 500, 500], "0.5"),
        **{"labels": NAMES, "chunks": (1, 1, 10, 10), "shards": (1, 2, 20, 30)},
    ),
}


@pytest.mark.parametrize("form", STACK_FORMS)
def test_a_stack_gives_any_plane_and_window_but_is_refused_unless_asked_for(form, tmp_path):
    stack = noise(3, 2, 20, 30, top=4095)
    path = STACK_FORMS[form](tmp_path, stack)
    with pytest.raises(UserError, match="stack of 3 z planes"):
        open_source(path)
    source = open_source(path, allow_stack=True)
    assert (source.frames, source.depth, source.channels) == (1, 3, NAMES)
    assert (source.pixel_size, source.z_spacing) == pytest.approx((0.5, 2.5))
    assert source.bits == (12 if path.suffix in (".nd2", ".lif") else None)
    for z, plane in enumerate(stack.transpose(0, 2, 3, 1)):
        assert np.array_equal(source.plane(z=z).read(0, (3, 5, 17, 29), [1, 0]), plane[3:17, 5:29, ::-1])
    last = open_source(path, allow_stack=True).plane(z=2)  # it outlives the source that it came from
    assert np.array_equal(last.whole().pixels, stack[2].transpose(1, 2, 0))


def test_time_is_kept_in_czi_lif_and_zarr(tmp_path):
    film = noise(2, 3, 20, 30)
    blocks = [{"data": film[t, z], "plane": {"T": t, "Z": z}} for t, z in np.ndindex(2, 3)]
    for path in (
        write_czi(tmp_path / "a.czi", blocks),
        write_lif(tmp_path / "a.lif", lif_series("s", film, "TZYX")),
        write_zarr(tmp_path / "a.zarr", [film], "tzyx"),
    ):
        source = open_source(path, allow_stack=True)
        assert (source.frames, source.depth, source.pixel_size, source.z_spacing) == (2, 3, None, None)
        assert all(np.array_equal(source.plane(*at).whole().pixels[..., 0], film[at]) for at in np.ndindex(2, 3))


def test_scenes_and_series_are_inputs_even_behind_one_that_is_refused(tmp_path):
    stack, flat = noise(3, 20, 30), noise(16, 12)
    blocks = [{"data": plane, "plane": {"Z": z}} for z, plane in enumerate(stack)]
    for path in (
        write_czi(tmp_path / "a.czi", [*blocks, {"data": flat, "scene": 1, "location": (-7, 5)}]),
        write_lif(tmp_path / "a.lif", lif_series("deep", stack, "ZYX"), lif_series("flat", flat, "YX")),
        write_lif(tmp_path / "b.lif", lif_series("spectrum", stack, "LYX"), lif_series("flat", flat, "YX")),
    ):
        first, second = images_in(path)
        with pytest.raises(UserError, match="stack"):
            open_source(first)
        assert open_source(second).siblings == 2
        assert np.array_equal(read_stored(second).pixels[..., 0], flat)


def test_each_position_of_an_nd2_is_an_input(tmp_path):
    pixels = noise(3, 2, 20, 30, 1)
    path = write_nd2(tmp_path / "a.nd2", pixels, ["DAPI"])
    assert image_names(path) == ["well 0", "well 1", "well 2"]
    for image, stack in zip(images_in(path), pixels, strict=True):
        assert np.array_equal(open_source(image, allow_stack=True).plane(z=1).whole().pixels, stack[1])


def test_each_tile_of_a_lif_scan_is_an_input_whatever_the_stage_did(tmp_path):
    liffile, tiles = pytest.importorskip("liffile"), noise(4, 2, 20, 30)
    places = "".join(
        f'<Tile FieldX="{n % 2}" FieldY="{n // 2}" PosX="{n % 2}e-5" PosY="{n // 2}e-5"/>' for n in range(4)
    )
    scan = f'<Attachment Name="TileScanInfo" FlipX="1" FlipY="0" SwapXY="1">{places}</Attachment>'
    path = write_lif(tmp_path / "a.lif", lif_series("scan", tiles, "MCYX", attachment=scan))
    assert np.array_equal(liffile.imread(path), tiles)
    assert np.array_equal([read_stored(image).pixels for image in images_in(path)], tiles.transpose(0, 2, 3, 1))


@pytest.mark.parametrize(("samples", "unscanned"), [(3, 255), (1, 0)])
def test_a_large_czi_mosaic_is_read_by_window_and_its_gaps_are_background(samples, unscanned, tmp_path):
    tile = noise(256, 256, samples)
    blocks = [{"data": tile, "location": (corner - 100, corner + 50)} for corner in (0, 6144, 12_032)]
    source = open_source(write_czi(tmp_path / "a.czi", blocks))
    assert source.streams
    assert source.levels == [(12_288, 12_288), (1536, 1536), (768, 768)]
    tracemalloc.start()
    window = source.read(0, (6000, 6100, 6512, 6612), range(samples))
    assert tracemalloc.get_traced_memory()[1] < 2**23
    tracemalloc.stop()
    expected = np.full((512, 512, samples), unscanned)
    expected[144:400, 44:300] = tile[..., ::-1]
    assert np.array_equal(window, expected)
    scanned = np.zeros((768, 768), bool)
    for corner in (0, 384, 752):
        scanned[corner : corner + 16, corner : corner + 16] = True
    shown = source.whole(2).pixels[..., 0] != unscanned
    assert shown[scanned].all()
    assert not shown[~binary_dilation(scanned, np.ones((3, 3)))].any()  # libCZI rounds a reduced tile outwards


@pytest.mark.parametrize("step", [2, 3])
def test_the_stored_pyramid_of_a_czi_is_used(step, tmp_path):
    full, reduced = np.full((240, 240), 9, np.uint8), np.full((240 // step, 240 // step), 77, np.uint8)
    blocks = [{"data": full}, {"data": full, "location": (4800, 4800)}, {"data": reduced, "location": (4800, 4800)}]
    as_pyramid_block(write_czi(tmp_path / "a.czi", blocks), (4800, 4800), len(reduced), step)
    source, corner = open_source(tmp_path / "a.czi"), 4800 // step
    assert source.levels[:2] == [(5040, 5040), (5040 // step, 5040 // step)]
    assert np.array_equal(source.read(0, (4800, 4800, 5040, 5040), [0])[..., 0], full)
    assert np.array_equal(source.read(1, (corner, corner, *source.levels[1]), [0])[..., 0], reduced)
    for level in range(len(source.levels)):
        assert all(source.read(level, (0, 0, side, 7), [0]).shape == (side, 7, 1) for side in range(1, 500, 7))


def test_a_czi_that_states_no_scale_opens(tmp_path):
    path = write_czi(tmp_path / "a.czi", [{"data": noise(20, 30)}], scale_x=1e-6, scale_y=1e-6)
    path.write_bytes(re.sub(rb"(?s)<Scaling>.*</Scaling>", lambda found: b" " * len(found[0]), path.read_bytes()))
    image = read_stored(path)
    assert (image.pixel_size, image.channels) == (None, GREY)


def test_the_series_of_bioformats2raw_are_inputs_in_their_order_without_the_label(tmp_path):
    store, names = tmp_path / "a.zarr", [*(f"Scene #{number}" for number in range(1, 12)), "label image"]
    images = noise(12, 1, 2, 1, 8, 12, top=4095).astype(">u2")
    for index, pixels in enumerate(images):
        write_zarr(store / str(index), [pixels, pixels[..., ::2, ::2]], "tczyx")
    pixels = '<Pixels SignificantBits="12"><Channel Name="GFP"/><Channel Name="DAPI"/></Pixels>'
    listed = "".join(f'<Image Name="{name}">{pixels}</Image>' for name in names)
    (store / "OME").mkdir()
    (store / "OME/METADATA.ome.xml").write_text(f'<OME xmlns="urn:ome">{listed}</OME>')
    (store / ".zattrs").write_text('{"bioformats2raw.layout": 3}')
    assert image_names(store) == names[:-1]
    for path, pixels in zip(images_in(store), images[:-1, 0, :, 0], strict=True):
        image = open_source(path).whole(1)
        assert (image.channels, image.bits, image.pixel_size, image.pixels.dtype) == (NAMES, 12, None, np.uint16)
        assert np.array_equal(image.pixels, pixels.transpose(1, 2, 0)[::2, ::2])


def test_the_fields_of_a_plate_are_inputs_and_their_labels_are_not(tmp_path):
    fields = noise(3, 8, 12)
    for well, pixels in zip(("A/2/0", "A/10/0", "B/1/0"), fields, strict=True):
        write_zarr(tmp_path / "a.zarr" / well, [pixels], "yx", version="0.5")
    write_zarr(tmp_path / "a.zarr/B/1/0/labels/cells", [fields[0]], "yx", version="0.5")
    assert np.array_equal([read_stored(path).pixels[..., 0] for path in images_in(tmp_path / "a.zarr")], fields)


@pytest.mark.parametrize(
    ("version", "header", "change"),
    [
        ("0.4", ".zarray", {"compressor": {"id": "pickle"}}),
        ("0.4", ".zarray", {"filters": [{"id": "pickle"}]}),
        ("0.5", "zarr.json", {"codecs": [{"name": "sharding_indexed", "configuration": {"codecs": ["pickle"]}}]}),
    ],
)
def test_a_zarr_cannot_choose_a_codec_that_runs_code(version, header, change, tmp_path):
    path = write_zarr(tmp_path / "a.zarr", [noise(8, 8)], "yx", version=version) / "0" / header
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=r"codec is not read \(pickle"):
        open_source(tmp_path / "a.zarr")


@pytest.mark.parametrize("form", ["czi", "nd2", "lif"])
def test_a_file_that_is_cut_off_is_named(form, tmp_path):
    path = COLOUR_FORMS[form](tmp_path, noise(200, 300, 3), 0.5)
    path.write_bytes(path.read_bytes()[:90_000])
    with pytest.raises(UserError, match=rf"a\.{form}.*export it again"):
        read_stored(path)


@pytest.mark.parametrize("fault", ["import a_library_that_is_absent", "raise AttributeError", "open('absent.dll')"])
def test_a_broken_library_is_not_blamed_on_the_file(fault, tmp_path, monkeypatch):
    (tmp_path / "liffile.py").write_text(fault)
    (tmp_path / "a.lif").touch()
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("liffile", "uda.imaging.readers.leica"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(UserError, match=r"installation's.*pip install.*\[formats\]") as raised:
        open_source(tmp_path / "a.lif")
    assert "export" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "frames", "depth", "channels", "z_spacing"),
    [
        ("multichannel", 1, 1, ("Mono", "DAPI", "FITC BP", "TRITC BP"), None),
        ("timelapse", 53, 1, GREY, None),
        ("zstack", 1, 11, GREY, 6),
    ],
)
def test_real_nd2_files_read_as_their_library_reads_them_whole(name, frames, depth, channels, z_spacing, real_data):
    path = real_data / f"microscopes/example-{name}.nd2"
    expected, source = pytest.importorskip("nd2").imread(path), open_source(path, allow_stack=True)
    assert (source.frames, source.depth, source.channels, source.z_spacing) == (frames, depth, channels, z_spacing)
    assert source.pixel_size == pytest.approx(0.324, abs=0.002)
    planes = [source.plane(*at).whole().pixels.transpose(2, 0, 1) for at in np.ndindex(frames, depth)]
    assert np.array_equal(np.concatenate(planes), expected)


def test_real_czi_files_read_as_their_library_reads_them_whole(real_data):
    czi, folder = pytest.importorskip("pylibCZIrw.czi"), real_data / "microscopes"
    colour, mosaic = read_stored(folder / "RGB-8bit.czi"), read_stored(folder / "tiles.czi")
    assert (colour.pixel_size, mosaic.pixel_size) == pytest.approx((1.0833, 0.8303), abs=1e-4)
    assert (colour.channels, mosaic.channels[0], mosaic.bits) == (RGB, "Ch1", 8)
    with czi.open_czi(str(folder / "RGB-8bit.czi")) as file:
        assert np.array_equal(colour.pixels, file.read()[..., ::-1])
    with czi.open_czi(str(folder / "tiles.czi")) as file:
        assert np.array_equal(mosaic.pixels, np.dstack([file.read(plane={"C": channel}) for channel in (0, 1)]))
