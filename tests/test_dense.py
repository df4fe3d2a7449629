"""The dense model, from its targets to its ONNX file."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
import torch
from helpers import same_objects, same_weights

import uda
from uda.datasets.phantom import phantom_labels, stained_phantom
from uda.layers.unet import Activation, UNet, record_peaks
from uda.modeling.dense import dense_losses, dense_targets
from uda.segment.decoding import OFFSET_UNIT, decode
from uda.trained.model_file import build_model, read_model
from uda.trained.onnx_graph import in_torch, to_onnx
from uda.trained.predictors import card_of, predictor_for

TINY = {"INPUT.SIZE": 64, "MODEL.DENSE.WIDTHS": [4, 4, 8, 8], "SOLVER.MAX_ITER": 6, "TEACHER.EARLIEST_STEP": 0}


def ideal_maps(labels):
    labels = torch.from_numpy(labels)[None]
    offset, centredness, _ = dense_targets(labels, int(labels.max()))
    share = torch.nn.functional.avg_pool2d((labels > 0).float(), 2)
    return torch.cat([share.logit(0.02), centredness.logit(0.02), offset[:, 0] / OFFSET_UNIT])


def test_targets_on_a_worked_example():
    labels = torch.zeros(1, 8, 12, dtype=torch.int32)
    labels[0, 2:4, 2:8] = 1  # cells (1, 1) to (1, 3)
    offset, centredness, _ = dense_targets(labels, 1)
    assert offset[:, 0, 1, 1:4].tolist() == [[0, 0, 0], [1, 0, -1]]
    side = 1 - 1 / (2 / 3 + 0.1) / 4
    assert centredness[0, 1].tolist() == pytest.approx([0, side, 1, side, 0, 0])


@pytest.mark.parametrize("seed", range(4))
def test_decoding_the_targets_gives_touching_nuclei_back(seed):
    labels = phantom_labels(np.random.default_rng(seed), 192, 11, 120)
    found, scores = decode(ideal_maps(labels).numpy(), 0.45, labels.shape, (2, 2))
    result = uda.evaluate(labels, found)
    assert result["aji"] > 0.92
    assert result["object_f1"] > 0.97
    assert np.median(scores) > 0.9


def test_doubtful_pixels_teach_nothing():
    labels = phantom_labels(np.random.default_rng(0), 64, 9, 6)
    maps = torch.full((1, 4, 32, 32), 0.3, requires_grad=True)
    labels[:20] = -1
    sum(dense_losses(maps, torch.from_numpy(labels)[None], 6).values()).backward()
    assert not maps.grad[..., :10, :].any()
    assert maps.grad[0, :2, 10:].all()


def test_both_files_give_the_same_nuclei(dense):
    pixels = stained_phantom(np.random.default_rng(3), 400)[0][:333]
    onnx_model, torch_model = (uda.load(dense / name, device="cpu") for name in ("model.onnx", "model.safetensors"))
    assert uda.evaluate(onnx_model.predict(pixels), torch_model.predict(pixels))["aji"] > 0.999
    network, tile = onnx_model.backend.network, np.ascontiguousarray(pixels[:64, :96])
    onnx.checker.check_model(onnx.load_from_string(network.content), full_check=True)
    assert np.allclose(in_torch(network.content, torch.device("cpu"))(tile), network(tile), atol=1e-3)


def test_8_bits_find_what_floats_do(dense):
    pixels, (cfg, weights) = stained_phantom(np.random.default_rng(3), 400)[0], read_model(dense)
    in_floats = predictor_for(build_model(cfg, torch.device("cpu"), weights), cfg, card_of(cfg), torch.float32)
    assert uda.evaluate(in_floats.predict(pixels), uda.load(dense).predict(pixels))["aji"] > 0.97


def test_an_onnx_file_that_names_another_file_or_has_no_card_is_refused(dense, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(dense / "model.onnx"), "outer.onnx", save_as_external_data=True, location="weights.bin")
    with pytest.raises(uda.UserError, match="refers to other files"):
        uda.load("outer.onnx")
    model = onnx.load(dense / "model.onnx")
    card = json.loads(model.metadata_props[1].value)
    for header, cause in (
        ({}, "not a uda model"),
        ({"format_version": "99"}, "newer uda"),
        ({"format_version": "2", "card": json.dumps(card | {"tile": 10**9})}, "tile is"),
    ):
        onnx.helper.set_model_props(model, header)
        onnx.save(model, "other.onnx")
        with pytest.raises(uda.UserError, match=cause):
            uda.load("other.onnx")


def test_a_channel_may_have_any_name(dense, tmp_path):
    card = replace(uda.load(dense).card, channel="translocation")
    (tmp_path / "a.onnx").write_bytes(to_onnx(UNet([1] * 4, 4), card.to_json()))
    assert uda.load(tmp_path / "a.onnx").card == card


def test_model_files_and_the_report_name_no_folder(tiny_data, tmp_path):
    target = shutil.copytree(tiny_data / "target", tmp_path / "Patient 4711" / "Biopsy 0815")
    uda.train(tmp_path / "run", target=target, settings=TINY)
    for name in ("model.onnx", "model.safetensors", "report.html"):
        content = (tmp_path / "run" / name).read_bytes()
        assert b"Patient 4711" not in content
        assert name == "report.html" or b"Biopsy" not in content


def test_a_source_lends_its_shapes_and_discriminators_can_be_switched_on(tiny_data, tmp_path):
    uda.train(tmp_path / "alone", target=tiny_data / "target", settings=TINY)
    uda.train(tmp_path / "source", target=tiny_data / "target", source=tiny_data / "source", settings=TINY)
    levels = {"MODEL.ADAPTATION.LEVELS": ["ImageLevel", "SemanticLevel"]}
    uda.train(tmp_path / "levels", target=tiny_data / "target", settings=TINY | levels)
    assert not same_weights(tmp_path / "alone", tmp_path / "source")
    row = json.loads((tmp_path / "levels/training/curves.json").read_text())[-1]
    assert {"alpha/ImageLevel", "accuracy/SemanticLevel", "loss_offset"} <= row.keys()
    pixels = stained_phantom(np.random.default_rng(0), 64)[0]
    assert same_objects(*(uda.load(tmp_path / "levels" / name).predict(pixels) for name in ("", "model.safetensors")))


def test_a_model_trained_again_leaves_no_file_of_the_old_one(tiny_data, tmp_path):
    uda.train(tmp_path, target=tiny_data / "target", test=tiny_data / "test", settings=TINY)
    first = (tmp_path / "model.onnx").read_bytes()
    (tmp_path / "model.safetensors").unlink()
    uda.train(tmp_path, resume=True, seed=1, test="")
    assert (tmp_path / "model.onnx").read_bytes() != first
    assert not (tmp_path / "scores.json").exists()
    assert [path.read_bytes() for path in tmp_path.glob("superseded/model-*/model.onnx")] == [first]


def test_a_key_of_the_other_kind_of_model_is_refused_or_chooses_that_kind(tiny, cli, tmp_path):
    train = ("train", "--output", tmp_path)
    assert "no effect" in cli(*train, "--config", "stainteacher/dense", "MODEL.ENCODER.NAME", "resnet34", status=1)
    assert "no effect" in cli(*train, "--config", tiny, "MODEL.DENSE.WIDTHS", "[1, 2, 3, 4]", status=1)
    assert "recipe is stainteacher/cpu" in cli(*train, "MODEL.ENCODER.NAME", "resnet34", status=1)


def test_the_teacher_takes_the_mask_threshold_of_prediction_unless_it_has_its_own(dense, tmp_path, monkeypatch):
    monkeypatch.setattr("uda.pipeline.run.WIDENINGS", ())  # after training, areas are matched at prediction's threshold

    def train(name, teacher, test):
        settings = {"TEACHER.MASK_THRESHOLD": teacher, "TEST.MASK_THRESHOLD": test}
        settings |= {"SOLVER.MAX_ITER": 3, "MODEL.DEVICE": "cpu"}
        uda.train(tmp_path / name, init=dense, target=dense.parent / "target", settings=settings)
        return tmp_path / name

    own, shared, low = train("own", 0.7, 0.4), train("shared", 0.0, 0.7), train("low", 0.0, 0.4)
    assert same_weights(own, shared)
    assert not same_weights(own, low)
    assert uda.load(own).card.mask_threshold == 0.4


def test_a_cut_is_undone_where_centredness_does_not_dip():
    whole = cv2.ellipse(np.zeros((64, 96), np.int32), (48, 32), (30, 12), 0, 0, 360, 1, cv2.FILLED)
    halves = whole * (1 + (np.indices(whole.shape)[1] >= 48)).astype(np.int32)
    maps = ideal_maps(halves).numpy()
    assert len(np.unique(decode(maps, 0.5, whole.shape, (2, 2)).labels)) == 3
    maps[1] = ideal_maps(whole).numpy()[1]
    assert len(np.unique(decode(maps, 0.5, whole.shape, (2, 2)).labels)) == 2


def test_the_dice_loss_is_that_of_a_worked_example_and_leaves_out_ignored_pixels():
    labels, maps = torch.zeros(1, 32, 32, dtype=torch.int32), torch.zeros(1, 4, 16, 16)
    labels[0, :20, :20], labels[0, 28:] = 1, -1
    maps[0, 0] = -30
    maps[0, 0, :10, :6] = maps[0, 0, 14:] = 30  # 60 of its 100 sites, and all the ignored ones
    assert dense_losses(maps, labels, 1, 2.0)["loss_dice"].item() == pytest.approx(2 * (1 - (120 + 20) / (160 + 20)))


def test_a_few_wild_values_do_not_coarsen_the_eight_bits():
    values, activation = torch.linspace(-3, 3, 200_000), Activation(signed=True)
    values[:3] = 1000
    record_peaks(activation, values)
    assert activation.peak.item() == pytest.approx(3, abs=1e-3)
