"""The run-length geometry against plain images and reference libraries."""

import cv2
import numpy as np
import pytest
import shapely
from scipy.ndimage import binary_fill_holes
from skimage.measure import label, regionprops_table
from skimage.segmentation import find_boundaries

from uda.measure.shapes import shapes_of
from uda.measure.sums import zone_sums
from uda.objects.masks import renumber
from uda.objects.nuclei import Mosaic, Nuclei
from uda.objects.outlines import trace
from uda.objects.overlays import outlined
from uda.objects.runs import Runs


@pytest.fixture(params=range(30))
def ragged(request):
    rng = np.random.default_rng(request.param)
    shape = rng.integers(1, 40, 2)
    return rng.choice(4, shape, p=rng.dirichlet([1, 4, 1, 0.3])).astype(np.int32)


def test_pieces_are_scikit_images_regions(ragged):
    runs = Runs.of(ragged)
    assert np.array_equal(runs.paint(ragged.shape), ragged)
    for connectivity in (1, 2):
        pieces = runs.with_values(runs.pieces(diagonal=connectivity == 2))
        assert np.array_equal(pieces.paint(ragged.shape), label(ragged, connectivity=connectivity))
    largest, regions = runs.largest_pieces().paint(ragged.shape), label(ragged, connectivity=1)
    for value in np.unique(ragged[ragged > 0]):
        assert np.array_equal(largest == value, regions == np.bincount(regions[ragged == value]).argmax())


def test_cutting_and_summing_runs_equals_doing_so_to_the_image(ragged):
    runs, other = Runs.of(ragged), ragged[::-1, ::-1]
    assert np.array_equal(runs.without(Runs.of(other)).paint(ragged.shape), ragged * (other == 0))
    part = ragged[2:19, 3:31]
    assert np.array_equal(runs.within((2, 3, 19, 31)).shifted(-2, -3).paint(part.shape), part)
    assert np.array_equal(runs.every(3).paint(ragged[::3, ::3].shape), ragged[::3, ::3])
    assert np.allclose(runs.totals(runs.sums(other), 3), np.bincount(ragged.ravel(), other.ravel(), 4)[1:])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16, np.float32])
def test_sums_are_exact_in_every_type_and_beyond_32_bits(dtype):
    plane = np.random.default_rng(0).integers(2**16 - 20, 2**16, (3100, 3000)).astype(dtype)
    runs = Runs.of(np.pad(np.ones((3100, 2990), np.uint8), [(0, 0), (10, 0)]))
    assert np.array_equal(runs.sums(plane), plane[:, 10:].sum(axis=1, dtype=float))


@pytest.mark.parametrize("cached", [1, 700, 2**18])
def test_zones_sum_every_plane_as_bincount_does_in_bands_of_any_height(ragged, cached, monkeypatch):
    monkeypatch.setattr("uda.measure.sums.CACHED_VALUES", cached)
    planes = np.random.default_rng(0).integers(2**16, size=(3, *ragged.shape), dtype=np.uint16)
    expected = [np.bincount(ragged.ravel(), (plane * (ragged > 0)).ravel(), 6) for plane in planes]
    assert np.array_equal(zone_sums(ragged, 6, lambda rows: planes[:, rows]), expected)


def test_outlines_are_valid_polygons_of_the_filled_objects(ragged):
    # Shapely's rules are those of JTS, on which QuPath's geometry is built.
    objects = label(ragged, connectivity=1)
    rings = trace(Runs.of(objects).shifted(400_000, 7)).rings()
    assert len(rings) == objects.max()
    y, x = np.indices(objects.shape) + 0.5
    for value, ring in enumerate(rings, 1):
        polygon = shapely.Polygon(ring)
        assert polygon.is_valid
        assert np.array_equal(shapely.contains_xy(polygon, x + 7, y + 400_000), binary_fill_holes(objects == value))


def test_measurements_are_regionprops(ragged):
    objects = label(ragged, connectivity=1)
    ours = shapes_of(Nuclei(Runs.of(objects).shifted(0, 400_000), np.ones(objects.max())), 0.5)
    names = ["area", "centroid", "axis_major_length", "axis_minor_length", "solidity"]
    expected = regionprops_table(objects, properties=names)
    assert np.allclose(ours["area_um2"], expected["area"] / 4)
    assert np.allclose(ours["solidity"], expected["solidity"])
    assert np.allclose(ours["x_px"] - 400_000.5, expected["centroid-1"])
    assert np.allclose(ours["major_axis_px"], expected["axis_major_length"], atol=1e-3)
    assert np.allclose(ours["minor_axis_px"], expected["axis_minor_length"], atol=1e-3)
    for value, perimeter in enumerate(ours["perimeter_px"], 1):
        (contour,), _ = cv2.findContours(np.uint8(objects == value), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        assert perimeter == pytest.approx(0.948 * cv2.arcLength(contour, closed=True) + np.pi)


@pytest.mark.parametrize("radius", [10, 20, 40])
def test_a_disc_has_the_perimeter_of_its_circle(radius):
    disc = np.uint8(np.hypot(*np.indices((100, 100)) - 49.7) < radius)
    columns = shapes_of(Nuclei(Runs.of(disc), np.ones(1)), None)
    assert columns["perimeter_px"][0] == pytest.approx(2 * np.sqrt(np.pi * disc.sum()), rel=0.04)


def test_a_mosaic_numbers_its_tiles_in_turn(ragged):
    mosaic, objects = Mosaic((3000, 3000)), renumber(ragged + (not ragged.any()))
    expected, count = np.zeros((3000, 3000), np.int32), objects.max()
    for tile, (top, left) in enumerate([(1000, 2030), (0, 0)]):
        mosaic.add(tile, Nuclei(Runs.of(objects).shifted(top, left), np.ones(count)))
        expected[top : top + len(objects), left : left + objects.shape[1]] = (objects + tile * count) * (objects > 0)
    assert np.array_equal(mosaic.labels(step=4), expected[::4, ::4])
    assert np.array_equal(mosaic.labels((1024, 2048, 1100, 2100)), expected[1024:1100, 2048:2100])


def test_drawn_outlines_are_scikit_images_inner_boundaries(ragged):
    drawn = outlined(np.zeros((*ragged.shape, 3), np.uint8), ragged).any(axis=2)
    assert np.array_equal(drawn, find_boundaries(ragged, mode="inner") & (ragged > 0))
