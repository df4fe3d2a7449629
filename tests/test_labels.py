import cv2
import numpy as np
import pytest
from helpers import same_objects, save, three_blobs
from label_writers import text
from skimage.measure import points_in_poly

from uda import UserError
from uda.datasets.phantom import fluorescence_phantom, phantom_labels
from uda.evaluation.instances import instance_scores
from uda.objects.annotations.geometry import Outline, rasterize
from uda.objects.labels import read_labels, write_labels

TRUTH = three_blobs()


def test_an_id_cut_in_two_by_another_stays_one_object(tmp_path):
    labels = np.zeros((20, 30), np.uint8)
    labels[5:10, 2:28], labels[2:15, 12:18] = 1, 2
    assert same_objects(read_labels(save(tmp_path / "a.png", labels)), labels)


@pytest.mark.parametrize("count", [300, 70_000])
def test_many_ids_survive(tmp_path, count):
    labels = np.random.default_rng(0).permutation(count).reshape(100, -1).repeat(2, 0).repeat(2, 1) + 1
    write_labels(tmp_path / "a.tif", labels)
    assert np.array_equal(read_labels(tmp_path / "a.tif"), labels)


@pytest.mark.parametrize("seed", range(5))
def test_random_labels_round_trip_under_any_numbering(tmp_path, seed):
    rng = np.random.default_rng(seed)
    labels = phantom_labels(rng, 90, 6, 40)
    write_labels(tmp_path / "a.tif", np.r_[0, rng.choice(10**6, labels.max(), replace=False) + 1][labels])
    assert same_objects(read_labels(tmp_path / "a.tif"), labels)


@pytest.mark.parametrize("seed", range(5))
def test_an_outline_takes_the_pixel_centres_inside(seed):
    ring = np.random.default_rng(seed).uniform(-5, 35, (7, 2))
    y, x = np.mgrid[:30, :28]
    expected = points_in_poly(np.c_[x.ravel(), y.ravel()] + 0.5, ring).reshape(x.shape)
    assert np.array_equal(rasterize([Outline([[ring]])], (30, 28)), expected)


def test_files_that_would_run_code_or_expand_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"masks": 1}], object))
    text(tmp_path / "a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>')
    for name in ("a.npy", "a.xml"):
        with pytest.raises(UserError, match=name):
            read_labels(tmp_path / name, (4, 4))


def test_a_probability_map_is_no_mask(tmp_path):
    with pytest.raises(UserError, match="whole numbers"):
        read_labels(save(tmp_path / "a.tif", TRUTH / np.float32(7)))


def test_the_owners_xml_matches_kumars_mask_but_for_its_shift(real_data):
    name = "TCGA-B0-5710-01Z-00-DX1"
    drawn = read_labels(real_data / f"formats/{name}.xml", (1000, 1000))
    scores = instance_scores(read_labels(real_data / f"kumar/test_same/masks/{name}.png"), drawn)
    assert scores["object_f1"] > 0.97


def test_soft_edges_are_cut_and_a_picture_is_no_mask(tmp_path):
    soft = cv2.GaussianBlur(np.uint8(TRUTH > 0).repeat(3, 0).repeat(3, 1) * 255, (0, 0), 0.8)
    assert read_labels(save(tmp_path / "soft.png", soft)).max() == 3
    with pytest.raises(UserError, match="single pixels"):
        read_labels(save(tmp_path / "picture.png", fluorescence_phantom(np.random.default_rng(0))[0]))
