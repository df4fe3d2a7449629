import json

import cv2
import numpy as np
import pytest
import scipy.io
from helpers import same_objects, save, three_blobs
from pycocotools import mask as rle
from skimage.measure import points_in_poly

from uda import UserError
from uda.datasets.phantom import fluorescence_phantom, phantom_labels
from uda.evaluation.instances import instance_scores
from uda.io.labels import read_labels, write_labels
from uda.io.polygons import fill

TRUTH = three_blobs()
RINGS = [
    [[x0, y0], [x1, y0], [x1, y1], [x0, y1]] for x0, y0, x1, y1 in ((3, 2, 12, 10), (20, 16, 30, 26), (5, 30, 15, 38))
]


def text(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8-sig")
    return path


def coco(folder, segmentations):
    annotations = [{"id": i, "image_id": 7, "segmentation": each} for i, each in enumerate(segmentations)]
    images = [{"id": 7, "file_name": "x\\a.png", "height": 40, "width": 48}]
    return text(folder / "coco.json", {"images": images, "annotations": annotations})


def encoded(value):
    runs = rle.encode(np.asfortranarray((value == TRUTH).astype(np.uint8)))
    return runs | {"counts": runs["counts"].decode()}


def feature(ring, kind, **properties):
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return {"type": "Feature", "geometry": geometry, "properties": {"objectType": kind, **properties}}


def aperio(folder):
    vertices = ["".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in ring) for ring in RINGS]
    regions = "".join(f"<Region><Vertices>{each}</Vertices></Region>" for each in vertices)
    return text(folder / "a.xml", f"<Annotations><Annotation><Regions>{regions}</Regions></Annotation></Annotations>")


FRAME = [[0, 0], [48, 0], [48, 40], [0, 40]]
REGION = feature(FRAME, "annotation")
DETECTIONS = [feature(ring, "detection") for ring in RINGS]
WRITERS = {
    "qupath hierarchy": lambda f: text(
        f / "a.geojson", json.dumps(feature(FRAME, "annotation", childObjects=DETECTIONS))
    ),
    "qupath tiles and cores": lambda f: text(
        f / "a.geojson",
        json.dumps([*DETECTIONS, feature(FRAME, "tmaCore"), REGION | {"properties": {"object_type": "tile"}}]),
    ),
    "binary": lambda f: save(f / "a.png", (TRUTH > 0).astype(np.uint8) * 255),
    "one bit": lambda f: save(f / "a.png", TRUTH > 0),
    "jpeg": lambda f: save(f / "a.jpg", (TRUTH > 0).astype(np.uint8) * 255, quality=80),
    "gaps": lambda f: save(f / "a.png", three_blobs((1, 5, 900)).astype(np.uint16)),
    "huge ids": lambda f: save(f / "a.tif", three_blobs((2**30, 5, 900))),
    "float ids": lambda f: save(f / "a.tif", TRUTH.astype(np.float32)),
    "colours": lambda f: save(f / "a.png", np.uint8([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]])[TRUTH]),
    "on white": lambda f: save(f / "a.png", np.uint8([[255, 255, 255], [9, 0, 0], [0, 9, 0], [0, 0, 9]])[TRUTH]),
    "colouring": lambda f: save(f / "a.png", three_blobs((1, 2, 1)).astype(np.uint8)),
    "folder": lambda f: [save(f / "a" / f"{v}.png", np.uint8(v == TRUTH) * 255) for v in (1, 2, 3)][0].parent,  # noqa: RUF015
    "npy": lambda f: np.save(f / "a.npy", TRUTH) or f / "a.npy",
    "mat": lambda f: scipy.io.savemat(f / "a.mat", {"inst_map": TRUTH.astype(float)}) or f / "a.mat",
    "coco polygons": lambda f: coco(f, [[np.ravel(ring).tolist()] for ring in RINGS]),
    "coco rle": lambda f: coco(f, map(encoded, (1, 2, 3))),
    "aperio": aperio,
    "detections": lambda f: text(f / "a.geojson", [REGION] + [feature(ring, "detection") for ring in RINGS]),
    "annotations": lambda f: text(
        f / "a.geojson", {"type": "FeatureCollection", "features": [feature(r, "annotation") for r in RINGS] + [REGION]}
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_objects(tmp_path, kind):
    assert same_objects(read_labels(WRITERS[kind](tmp_path), TRUTH.shape, "a"), TRUTH)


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
def test_fill_takes_the_pixel_centres_inside(seed):
    ring = np.random.default_rng(seed).uniform(-5, 35, (7, 2))
    y, x = np.mgrid[3:30, 1:28]
    expected = points_in_poly(np.c_[x.ravel(), y.ravel()] + 0.5, ring).reshape(x.shape)
    assert np.array_equal(fill([ring], (3, 1, 30, 28)), expected)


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
