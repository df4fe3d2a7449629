import json

import numpy as np
import pandas as pd
import pytest
from helpers import save, three_blobs
from scipy.optimize import linear_sum_assignment

import uda
from uda.datasets.phantom import phantom_labels
from uda.evaluation.bootstrap import paired_interval
from uda.evaluation.instances import instance_scores
from uda.evaluation.mistakes import aji_gains, find_mistakes
from uda.evaluation.semantic import semantic_scores, weighted_dice
from uda.objects.labels import read_labels
from uda.tasks import SEMANTIC


def shuffled(labels, rng):
    return np.r_[0, rng.choice(10**7, labels.max(), replace=False) + 1][labels]


def dense_scores(truth, pred):
    """The definitions, object by object."""
    true, found = (labels.ravel() == np.unique(labels)[1:, None] for labels in (truth, pred))
    shared = true.astype(int) @ found.T
    union = true.sum(1)[:, None] + found.sum(1) - shared
    iou = shared / union

    def jaccard(rows, columns):
        rows, columns = rows[iou[rows, columns] > 0], columns[iou[rows, columns] > 0]
        unpaired = np.delete(true, rows, 0).sum() + np.delete(found, columns, 0).sum()
        return shared[rows, columns].sum() / (union[rows, columns].sum() + unpaired)

    f1, sq = 2 * (iou > 0.5).sum() / sum(iou.shape), iou[iou > 0.5].mean() if (iou > 0.5).any() else 0
    return {
        "aji": jaccard(np.arange(len(true)), iou.argmax(1)),
        "aji_plus": jaccard(*linear_sum_assignment(-iou)),
        "pixel_f1": 2 * shared.sum() / (true.sum() + found.sum()),
        "object_f1": f1,
        "sq": sq,
        "pq": f1 * sq,
    }


@pytest.mark.parametrize("seed", range(10))
def test_scores_follow_their_definitions(seed):
    rng = np.random.default_rng(seed)
    truth, pred = phantom_labels(rng, 96, 9, 40), phantom_labels(rng, 96, 6 + seed, 40)
    assert instance_scores(truth, pred) == pytest.approx(dense_scores(truth, pred))


def test_ties_do_not_depend_on_the_numbering():
    rng = np.random.default_rng(0)
    truth, pred = rng.integers(0, 12, (2, 6, 8))
    assert all(
        instance_scores(shuffled(truth, rng), shuffled(pred, rng)) == instance_scores(truth, pred) for _ in range(20)
    )


def test_empty_images():
    empty = 0 * three_blobs()
    assert set(uda.evaluate(empty, empty).values()) == {1}
    assert set(uda.evaluate(three_blobs(), empty).values()) == set(uda.evaluate(empty, three_blobs()).values()) == {0}


def test_scores_match_hovernet(real_data, cli, tmp_path):
    metrics, rng = real_data / "metrics", np.random.default_rng(0)
    cli("evaluate", metrics / "truth", metrics / "pred", "--json", tmp_path / "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())["images"]
    for name, expected in json.loads((metrics / "expected.json").read_text()).items():
        pair = (shuffled(read_labels(metrics / side / f"{name}.png"), rng) for side in ("truth", "pred"))
        assert scores[name] == pytest.approx(expected, abs=1e-5)
        assert uda.evaluate(*pair) == pytest.approx(expected, abs=1e-5)


def test_a_missing_prediction_is_an_error_and_names_stay_text(tmp_path, cli):
    for name in ("=1+1", "b_mask"):
        save(tmp_path / f"truth/{name}.tif", three_blobs())
    save(tmp_path / "pred/=1+1.tif", three_blobs())
    assert "b_mask has none" in cli("evaluate", tmp_path / "truth", tmp_path / "pred", status=1)
    save(tmp_path / "pred/b.tif", 0 * three_blobs())
    printed = cli("evaluate", tmp_path / "truth", tmp_path / "pred", "--csv", tmp_path / "scores.csv")
    assert "0.500" in printed
    assert "0.707" in printed
    assert pd.read_csv(tmp_path / "scores.csv")[["image", "aji"]].to_numpy().tolist() == [["'=1+1", 1], ["b_mask", 0]]


def test_semantic_scores():
    rng = np.random.default_rng(0)
    truth = three_blobs() > 0
    probability = 0.1 + 0.3 * truth + 0.5 * rng.random(truth.shape)
    scaled = (probability - probability.min()) / np.ptp(probability)

    def dice(pred):
        return 2 * (pred & truth).sum() / (pred.sum() + truth.sum())

    half = dice(probability > 0.5)
    expected = {
        "dice": half,
        "iou": half / (2 - half),
        "dice_256": np.mean([dice(scaled >= t / 255) for t in range(256)]),
    }
    assert semantic_scores(truth, probability) == pytest.approx(expected)


def test_wdice_names_the_missing_set():
    result = weighted_dice({"Kvasir": 1, "CVC-ClinicDB": 0, "CVC-ColonDB": 0, "CVC-300": 0})
    assert result["value"] == pytest.approx(100 / 602, abs=1e-3)
    assert result["missing"] == ["ETIS-LaribPolypDB"]


def test_kinds_of_mistake():
    truth = np.array([[1, 1, 0, 2, 2, 3, 3, 0, 4, 4, 4, 4, 0, 5, 0, 0]])
    pred = np.array([[9, 9, 0, 8, 8, 8, 8, 0, 7, 7, 6, 6, 0, 0, 0, 3]])
    found = {kind: ids.tolist() for kind, ids in find_mistakes(truth, pred).items()}
    assert found == {"found": [9], "missed": [5], "false": [3], "merged": [8], "split": [4]}


def test_the_bootstrap_resamples_patients():
    differences = pd.Series([0.0] * 50 + [1.0] * 50)
    assert paired_interval(differences, pd.Series(range(100))) == pytest.approx((0.4, 0.6), abs=0.011)
    assert paired_interval(differences, pd.Series(["a"] * 50 + ["b"] * 50)) == (0, 1)


def test_what_mending_each_kind_of_mistake_would_gain():
    truth, pred = np.zeros((2, 10, 100), np.int32)
    truth[:, :10], truth[:, 10:20], truth[:, 30:60], truth[:, 70:80] = 1, 2, 3, 4
    pred[:, :20], pred[:, 30:50], pred[:, 50:60], pred[:, 90:95] = 1, 2, 3, 4
    # Shared pixels over the unions, the unpaired piece, the missed nucleus and the false one.
    before = 400 / (700 + 100 + 100 + 50)
    mended = {"merged_or_split": 500 / 650, "missed": 500 / 950, "false": 400 / 900}
    assert aji_gains(truth, pred) == pytest.approx({kind: aji - before for kind, aji in mended.items()})
    assert aji_gains(truth, truth) == dict.fromkeys(mended, 0)
    assert aji_gains(truth, 0 * truth) == {"merged_or_split": 0, "missed": 1, "false": 0}
    assert aji_gains(0 * truth, truth) == {"merged_or_split": 0, "missed": 0, "false": 1}


def test_a_semantic_model_is_scored_at_its_own_threshold():
    truth, probability = np.array([[1, 1, 0, 0]]), np.array([[0.9, 0.8, 0.6, 0.1]])
    assert [SEMANTIC.score(truth, probability, cut)["dice"] for cut in (0.5, 0.7)] == [0.8, 1]
