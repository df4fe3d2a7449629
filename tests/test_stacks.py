"""Z-stacks and time series, drawn with known nuclei."""

import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import save
from microscope_writers import lif_series, write_lif, write_nd2, write_zarr
from scipy.ndimage import center_of_mass, gaussian_filter, mean

import uda
from uda.datasets.phantom import fluorescence_phantom, stained_phantom
from uda.objects.nuclei import Nuclei
from uda.objects.runs import Runs
from uda.objects.volumes import Sections, join
from uda.segment.side_views import SideViews
from uda.segment.volume_decoding import VotedVolume

PIXEL, STEP, RADIUS = 0.4, 1.0, 4.5  # µm
# As (z, y, x) in voxels. The last two touch, one above the other.
CENTRES = [(10, 24, 24), (14, 24, 70), (20, 70, 30), (9, 68, 74), (18, 70, 75)]
SPACING = {"PhysicalSizeX": PIXEL, "PhysicalSizeY": PIXEL, "PhysicalSizeZ": STEP}


@pytest.fixture(scope="module")
def model():
    return uda.load("nuclei")


@pytest.fixture(scope="module")
def spheres():
    """A stack and its labels. Its last eight planes are empty."""
    places = np.moveaxis(np.indices((36, 96, 104)), 0, -1)
    distances = np.array([np.linalg.norm((places - centre) * (STEP, PIXEL, PIXEL), axis=-1) for centre in CENTRES])
    labels = np.uint16((distances.argmin(axis=0) + 1) * (distances.min(axis=0) < RADIUS + 0.1))
    glow = gaussian_filter(np.array([0, 900, 500, 1200, 800, 800.0])[labels], (0.5, 0.8, 0.8))
    return np.uint16(100 + np.random.default_rng(0).poisson(glow + 20)), labels


def aji(truth, found):
    return uda.evaluate(truth, found)["aji"]


def test_a_z_stack_gives_nuclei_in_3d_with_their_volumes(cli, spheres, tmp_path):
    pixels, truth = spheres
    save(tmp_path / "set/images/a.ome.tif", pixels, metadata={"axes": "ZYX"} | SPACING)
    save(tmp_path / "set/masks/a.tif", truth, photometric="minisblack")
    formats = ("--format", "labels,csv,parquet,summary,geojson,overlay")
    assert "5 nuclei in 3D" in cli("predict", "nuclei", tmp_path / "set", "--output", tmp_path / "out", *formats)
    with tifffile.TiffFile(tmp_path / "out/a.tif") as file:
        found, about = file.asarray(), file.imagej_metadata
        assert (file.series[0].axes, about["spacing"], file.pages[0].resolution[0]) == ("ZYX", STEP, 1 / PIXEL)
    assert not found[28:].any()
    table, ids = pd.read_csv(tmp_path / "out/a.csv"), np.arange(1, 6)
    assert table["volume"].tolist() == np.bincount(found.ravel())[1:].tolist()
    assert table["volume_um3"].to_numpy() == pytest.approx(4 / 3 * np.pi * RADIUS**3, rel=0.2)
    centres = (np.array(center_of_mass(found > 0, found, ids)) + 0.5) * (STEP, PIXEL, PIXEL)
    assert table[["z_um", "y_um", "x_um"]].to_numpy() == pytest.approx(centres, abs=1e-3)
    assert table["intensity"].to_numpy() == pytest.approx(mean(pixels, found, ids), rel=1e-5)
    assert pd.read_parquet(tmp_path / "out/a.parquet")["volume"].tolist() == table["volume"].tolist()
    assert pd.read_csv(tmp_path / "out/summary.csv")["nuclei"].tolist() == [5]
    features = json.loads((tmp_path / "out/a.geojson").read_text())["features"]
    sections = {(each["geometry"]["plane"]["z"], each["properties"]["measurements"]["Label"]) for each in features}
    assert sections == {(z, value) for z, plane in enumerate(found) for value in np.unique(plane)[1:]}
    scores = uda.evaluate(tmp_path / "set", tmp_path / "out")["mean"]
    assert scores["aji"] == pytest.approx(aji(truth, found))
    assert (scores["aji"] > 0.75, scores["object_f1"]) == (True, 1)

    uda.measure_labels(tmp_path / "set", tmp_path / "out", tmp_path / "again")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again/a.csv"), table.drop(columns="score"))


FORMS = {
    "imagej": lambda folder, stack: save(
        folder / "a.tif",
        stack,
        imagej=True,
        resolution=(2.5, 2.5),
        metadata={"axes": "ZYX", "spacing": 1, "unit": "um"},
    ),
    "lif": lambda folder, stack: write_lif(folder / "a.lif", lif_series("s", stack, "ZYX", dict(X=0.4, Y=0.4, Z=1))),
    "zarr": lambda folder, stack: write_zarr(folder / "a.zarr", [stack], "zyx", "micrometer", [1, 0.4, 0.4]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_format_gives_what_the_array_does(form, model, spheres, tmp_path):
    expected = model.segment(spheres[0], PIXEL, axes="ZYX", z_spacing=STEP)
    result = model.segment(FORMS[form](tmp_path, spheres[0]))
    assert np.array_equal(result.labels(), expected.labels())
    assert result.table()["volume_um3"].to_numpy() == pytest.approx(expected.table()["volume_um3"], rel=1e-4)


def test_a_stack_of_channels_measures_each_and_keeps_to_regions(model, spheres, tmp_path):
    pixels, truth = spheres
    both = np.stack([np.uint16(50 * truth), pixels], axis=-1)
    box = {"type": "Polygon", "coordinates": [[[0, 0], [104, 0], [104, 45], [0, 45], [0, 0]]]}
    (tmp_path / "top.geojson").write_text(json.dumps(box))
    result = model.segment(
        write_nd2(tmp_path / "a.nd2", both[None], ["GFP", "DAPI"], PIXEL),
        channel="DAPI",
        region=tmp_path / "top.geojson",
    )
    assert result.summary()["nuclei"].tolist() == [2, 2]
    assert result.table()["mean_GFP"].to_numpy() == pytest.approx(mean(both[..., 0], result.labels(), [1, 2]), rel=1e-5)


@pytest.mark.parametrize("planes", [np.s_[:], np.s_[9:12]])
def test_axes_name_what_a_file_does_not(planes, cli, model, spheres, tmp_path):
    """tifffile takes three planes for red, green and blue."""
    pixels = spheres[0][planes]
    path = save(
        tmp_path / "a.tif",
        pixels,
        photometric="minisblack" if len(pixels) > 3 else "rgb",
        planarconfig=None if len(pixels) > 3 else "separate",
    )
    assert np.array_equal(model.segment(path, axes="zyx").labels(), model.segment(pixels, axes="ZYX").labels())
    assert model.segment(path, axes="TYX").summary()["frame"].tolist() == list(range(len(pixels)))
    command = ("predict", "nuclei", path, "--output", tmp_path / "out", "--axes")
    assert "does not fit its shape" in cli(*command, "TZYX", status=1)
    assert "must be YX with" in cli(*command, "ZZ", status=1)


def test_a_projection_and_single_planes(model, spheres):
    pixels, truth = spheres
    projected = model.segment(pixels, PIXEL, axes="ZYX", z="max", cells=2)
    assert np.array_equal(projected.labels(), model.predict(pixels.max(axis=0), PIXEL))
    assert (projected.cell_labels() > 0).sum() > (projected.labels() > 0).sum()
    each = model.segment(pixels, PIXEL, axes="ZYX", z="each").summary().set_index("z")["nuclei"]
    assert (each[11], each[28:].sum()) == (len(np.unique(truth[11])) - 1, 0)
    with pytest.raises(uda.UserError, match="--z max"):
        model.segment(pixels, PIXEL, axes="ZYX", cells=2)


def test_in_transmitted_light_the_darkest_plane_is_projected(model):
    sharp = stained_phantom(np.random.default_rng(0))[0]
    stack = np.stack([np.full_like(sharp, 255), sharp, np.maximum(sharp, 200)])
    assert np.array_equal(model.segment(stack, 0.25, axes="ZYXC", z="max").labels(), model.predict(sharp, 0.25))


def test_a_film_has_one_calibration_and_a_count_for_each_frame(cli, tmp_path):
    glow, truth = fluorescence_phantom(np.random.default_rng(0))
    empty = np.random.default_rng(1).normal(150, 15, glow.shape)
    film = np.uint16([glow, (np.roll(glow, 3, axis=1) - 150.0) * 0.6 + 150, empty])
    path = save(tmp_path / "a.tif", film, imagej=True, metadata={"axes": "TYX"})
    cli(
        "predict", "nuclei", path, "--output", tmp_path / "out", "--format", "labels,csv,summary,h5ad", "--cells", "4px"
    )
    counts, table = (
        pd.read_csv(tmp_path / "out/summary.csv").set_index("frame")["nuclei"],
        pd.read_csv(tmp_path / "out/a.csv"),
    )
    assert counts.to_numpy() == pytest.approx([truth.max(), truth.max(), 0], rel=0.15)
    signal = table.groupby("frame")["intensity"].median() - 150
    assert signal[1] / signal[0] == pytest.approx(0.6, abs=0.05)
    with tifffile.TiffFile(tmp_path / "out/a.tif") as file:
        assert (file.series[0].axes, file.imagej_metadata["frames"]) == ("TYX", 3)
        assert file.asarray().max(axis=(1, 2)).tolist() == counts.tolist()
    assert tifffile.imread(tmp_path / "out/cells/a.tif").shape == film.shape
    assert pytest.importorskip("anndata").read_h5ad(tmp_path / "out/cells.h5ad").obs_names.is_unique


@pytest.mark.parametrize("gains", [np.geomspace(1, 0.06, 5), [0.1, 0.1, 1, 0.1, 0.1]], ids=["bleaching", "a flash"])
def test_a_film_keeps_its_count_and_its_real_intensities_as_its_light_changes(model, gains):
    glow, truth = fluorescence_phantom(np.random.default_rng(0))
    signal, rng = (glow - 150.0).clip(0), np.random.default_rng(1)
    result = model.segment(np.uint16([100 + rng.poisson(20 + gain * signal) for gain in gains]), axes="TYX")
    assert result.summary()["nuclei"].to_numpy() == pytest.approx(truth.max(), rel=0.1)
    found = result.table().groupby("frame")["intensity"].median().to_numpy() - 120
    assert found / found.max() == pytest.approx(gains, rel=0.1)


def test_a_film_of_volumes_and_an_empty_stack(model, spheres):
    empty = np.uint16(100 + np.random.default_rng(0).poisson(20, spheres[0].shape))
    result = model.segment(np.stack([empty, spheres[0]]), PIXEL, axes="TZYX")
    assert result.summary()["nuclei"].tolist() == [0, 5]
    assert (result.labels().shape, set(result.table()["frame"])) == ((2, *empty.shape), {1})
    nothing = model.segment(empty, PIXEL, axes="ZYX")
    assert (len(nothing), len(nothing.table()), nothing.labels().any()) == (0, 0, False)


def test_a_grainy_stack_is_denoised(model, spheres):
    result = model.segment(np.uint16(100 + np.random.default_rng(0).poisson(spheres[0] / 120 - 0.8)), PIXEL, axes="ZYX")
    assert (result.stack.is_grainy, len(result), aji(spheres[1], result.labels()) > 0.7) == (True, 5, True)


def test_a_waist_parts_two_nuclei_and_glare_is_none():
    sections = Sections({})
    for radius, brightness in zip([5, 4, 6, 7, 6, 4, 3, 6, 7, 6, 5], [0.1, *[1] * 10], strict=True):
        disc = np.hypot(*(np.indices((20, 20)) - 10)) <= radius
        sections.add(Nuclei(Runs.of(disc.astype(int)), np.ones(1)), np.array([brightness]))
    assert join(sections.table(), 0.5).tolist() == [0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2]


@pytest.fixture(scope="module")
def crowd():
    """Thirty nuclei that nearly touch, some cut by the stack's ends, with four photons a voxel."""
    rng, centres = np.random.default_rng(0), []
    for centre in rng.uniform((0, 8, 8), (67, 82, 82), (900, 3)):
        if len(centres) < 30 and all(np.linalg.norm(centre - other) > 15.5 for other in centres):
            centres.append(centre)
    places = np.moveaxis(np.indices((48, 90, 90)), 0, -1) * (1.4, 1, 1)
    distances = np.array([np.linalg.norm(places - centre, axis=-1) for centre in centres])
    labels = np.uint16((distances.argmin(axis=0) + 1) * (distances.min(axis=0) < 8))
    glow = gaussian_filter(np.r_[0, rng.uniform(0.5, 1.2, len(centres))][labels], (1, 0.8, 0.8))
    return np.uint16(100 + 20 * rng.poisson(4 * (0.05 + glow))), labels


def test_a_grainy_crowd_is_parted_by_views_from_the_side_whatever_the_slabs(model, crowd, monkeypatch):
    result = model.segment(crowd[0], axes="ZYX")
    assert not result.warnings
    assert uda.evaluate(crowd[1], result.labels())["object_f1"] > 0.96
    slabs, slab = [], SideViews._slab
    monkeypatch.setattr(SideViews, "_slab", lambda *given: slabs.append(given[2:]) or slab(*given))
    monkeypatch.setattr("uda.segment.side_views.SLAB", 12)
    assert aji(result.labels(), model.segment(crowd[0], axes="ZYX").labels()) > 0.93
    assert len(slabs) > 3


def test_exact_maps_of_two_balls_one_above_the_other_decode_to_them():
    places, centres = np.indices((24, 16, 16)), np.array([(7, 8, 8), (16, 7, 8)])
    offsets = centres[:, :, None, None, None] - places
    distances = np.linalg.norm(offsets, axis=1)
    truth = (distances.argmin(axis=0) + 1) * (distances.min(axis=0) < 5.2)
    maps = np.float32([truth > 0, truth > 0, *np.where(truth == 1, *offsets)]).swapaxes(0, 1)
    volume = VotedVolume(maps, len(maps), 0.4, 0.5, io.BytesIO())
    assert volume.centres.tolist() == centres.tolist()
    assert aji(truth, np.array([runs.paint((16, 16)) for runs in volume.planes(24, (16, 16))])) > 0.9
    none = VotedVolume(maps, len(maps), 0.4, 1.0, io.BytesIO())
    assert not any(map(len, none.planes(24, (16, 16))))


def peak_memory(pixels, folder, formats, diameter):
    path = save(folder / f"{len(pixels)}.tif", pixels, imagej=True, metadata={"axes": "ZYX"})
    tracemalloc.start()
    uda.predict("nuclei", path, folder / "out", formats, diameter=diameter)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def test_a_grainy_stack_is_held_a_slab_at_a_time(model, crowd, tmp_path):
    # The first pays for the imports. Three repeats are the fewest that hold a slab with both its margins.
    _, short, long = (peak_memory(np.tile(crowd[0], (count, 1, 1)), tmp_path, "labels", 16) for count in (1, 3, 6))
    assert long - short < crowd[0].nbytes  # a third of what was added


def test_a_stack_is_never_held_whole(spheres, tmp_path):
    short, long = (peak_memory(np.tile(spheres[0], (count, 2, 2)), tmp_path, "labels,csv", 22) for count in (1, 4))
    assert long - short < 4 * spheres[0].nbytes  # a third of what was added


def test_adapting_takes_the_planes_of_a_stack(spheres, tmp_path):
    save(tmp_path / "in/a.ome.tif", spheres[0], metadata={"axes": "ZYX"} | SPACING)
    uda.train(tmp_path / "run", target=tmp_path / "in", schedule=0.01)
    assert aji(spheres[1], uda.load(tmp_path / "run").segment(tmp_path / "in/a.ome.tif").labels()) > 0.75
