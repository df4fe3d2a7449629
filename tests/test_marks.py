"""The same classes from each form in which people save them; and the scores of dots and classes."""

import numpy as np
import pytest
from class_specimens import NAMES, feature, square, two_kinds, write_dots, write_features
from helpers import save
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import uda
from uda.batch.marks import mark_files, read_marks
from uda.classes.fields import UNMARKED, fields_of
from uda.datasets.named import find_dataset
from uda.evaluation.classes import matched
from uda.imaging.rasters import open_raster

PIXELS, LABELS, CENTRES, KINDS = two_kinds(0, 176)
MARKED = [(index, x, y, NAMES[kind]) for index, ((x, y), kind) in enumerate(zip(CENTRES, KINDS, strict=True))][:12]


def table(path, head, row, encoding="utf-8", marks=MARKED):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\r\n".join([head, *(row(*each) for each in marks), ""]), encoding)


def layers(folder, head, row):
    for name in NAMES:
        table(folder / f"images/a_{name}.csv", head, row, marks=[each for each in MARKED if each[3] == name])


def detections(folder):
    """As uda gave them, with some reclassified, one of those with QuPath's grade."""
    names = [f"{MARKED[0][3]}: Positive", *(name for *_, name in MARKED[1:]), *["Nucleus", "Negative", None, "Ignore*"]]
    shapes = [
        feature("Polygon", square(*centre, 8), name, "detection") for centre, name in zip(CENTRES, names, strict=True)
    ]
    write_features(folder / "images/a.png.geojson", shapes)


def regions(folder):
    """A small region overrules a large one, and an ignored one marks nothing."""
    small = [feature("Polygon", square(x, y, 12), name) for _, x, y, name in MARKED if name == "small"]
    ignored = [feature("Polygon", square(*centre, 12), "Ignore*") for centre in CENTRES[12:]]
    write_features(folder / "masks/a.geojson", [*small, feature("Polygon", square(88, 88, 88), "Large"), *ignored])


FORMS = {
    "QuPath's points": lambda folder: write_dots(
        folder / "masks/a.geojson", CENTRES[:12] + 2, [each[3] for each in MARKED]
    ),
    "QuPath's detections": detections,
    "QuPath's regions": regions,
    "napari's points": lambda folder: table(
        folder / "images/a.csv", "index,axis-0,axis-1,class", lambda at, x, y, name: f"{at},{y},{x},{name}"
    ),
    "napari's layers": lambda folder: layers(folder, "index,axis-0,axis-1", lambda at, x, y, _: f"{at},{y},{x}"),
    "napari's shapes": lambda folder: layers(
        folder,
        "index,shape-type,vertex-index,axis-0,axis-1",
        lambda at, x, y, _: "\r\n".join(f"{at},ellipse,{n},{b},{a}" for n, (a, b) in enumerate(square(x, y, 9)[0][:4])),
    ),
    "ids, from Excel": lambda folder: (
        save(folder / "masks/a.png", LABELS * 3),
        table(folder / "classes/a.csv", "ID; Class", lambda at, x, y, name: f"{3 * at + 3}; {name} ", "utf-8-sig"),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_classes_and_leaves_the_rest_unmarked(form, tmp_path):
    path = save(tmp_path / "images/a.png", PIXELS)
    FORMS[form](tmp_path)
    table(tmp_path / "images/a_2.csv", "x,y,class", lambda at, x, y, name: f"{x},{y},other")  # another image's
    ((sample, files),) = mark_files(find_dataset(str(tmp_path)).samples).items()
    index = {name: number for number, name in enumerate((*NAMES, "other"))}
    (field,) = fields_of("a", open_raster(path), uda.load("nuclei"), read_marks(files, sample), index, 10**6)
    assert field.classes[cdist(CENTRES, field.centres).argmin(axis=1)].tolist() == [*KINDS[:12], *[UNMARKED] * 4]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"id,class\n99,a\n", "the id 99"),
        (b"id,class\n1,a\n1,b\n", "twice"),
        (b"cell,colour\n1,a\n", "id and class"),
        (b"id,class\n1,\xe9\n2,b\n", "UTF-8"),
        (b"id,class\n1,a\n2,a\n", "from 2 to 50 classes"),
    ],
)
def test_a_faulty_table_is_named(content, cause, cli, tmp_path):
    save(tmp_path / "in/images/a.png", PIXELS)
    save(tmp_path / "in/masks/a.png", LABELS).with_suffix(".csv").write_bytes(content)
    assert cause in cli("train", "--classes", tmp_path / "in", "--output", tmp_path / "run", status=1)


@pytest.mark.parametrize("seed", range(5))
def test_matching_pairs_as_many_as_the_hungarian_method(seed):
    true, found = np.split(np.random.default_rng(seed).uniform(0, 60, (110, 2)), [50])
    distances = cdist(true, found)
    best = distances[linear_sum_assignment(np.where(distances <= 6, distances, 1e6))]
    ours = distances[matched(true, found, 6)]
    assert (len(ours), ours.sum()) == ((best <= 6).sum(), pytest.approx(best[best <= 6].sum()))


def test_worked_scores_of_dots(cli, tmp_path):
    """Of four a and two b: two a are right, one is called b and one missed; one b is right, one missed, one false."""
    places = np.array([[x, 20.0] for x in range(20, 160, 20)])
    save(tmp_path / "true/images/i.png", PIXELS)
    write_dots(tmp_path / "true/masks/i.geojson", places[:6], list("aaaabb"))
    write_dots(tmp_path / "found/i.geojson", places[[0, 1, 2, 4, 6]] + (3, 4), list("AAbbb"))
    pooled = uda.evaluate(tmp_path / "true", tmp_path / "found")["pooled"]
    assert (pooled["detection_f1"], pooled["accuracy"]) == (8 / 11, 3 / 4)
    assert (pooled["f1"], pooled["hover_f1"]) == ({"a": 4 / 6, "b": 2 / 5}, {"a": 4 / 7, "b": 2 / 6})
    assert "detection F1 0.000" in cli("evaluate", tmp_path / "true", tmp_path / "found", "--within", 4)
    write_dots(tmp_path / "other/i.geojson", places[:2], ["x", "y"])
    assert "share no name" in cli("evaluate", tmp_path / "true", tmp_path / "other", status=1)


def test_dots_score_a_label_image_s_detections(tmp_path):
    save(tmp_path / "true/images/a.png", PIXELS)
    write_dots(tmp_path / "true/masks/a.geojson", CENTRES, ["x"] * 16)
    save(tmp_path / "found/a.tif", LABELS * (LABELS > 4))
    assert uda.evaluate(tmp_path / "true", tmp_path / "found")["mean"] == {
        "detection_f1": 24 / 28,
        "precision": 1,
        "recall": 0.75,
    }
