"""Encoders from timm and transformers."""

import json

import pytest
import safetensors.torch
import torch
from torch import nn

from uda.config.effects import stored_settings
from uda.config.files import load_config
from uda.errors import UserError
from uda.modeling.detectron.mit import MiTBackbone, published_name
from uda.pipeline.segmenter import adopt_encoder_statistics
from uda.pipeline.validation import check_config
from uda.trained.model_file import build_model, read_model, save_weights

CPU = torch.device("cpu")


def config(**encoder):
    return load_config("pdam/demo", {"MODEL.ENCODER": encoder, "MODEL.ADAPTATION.LEVELS": []})


def features(model):
    return model.eval().extract(torch.linspace(0, 255, 3 * 64 * 64).view(1, 3, 64, 64))["p3"]


def test_freezing_the_norms_changes_no_feature_but_a_model_of_format_1_stays_as_it_was_trained(tmp_path):
    plain, cfg = build_model(config(NAME="mobilenetv2_050"), CPU), config(NAME="mobilenetv2_050", FREEZE_NORM=True)
    weights = {name: value for name, value in plain.state_dict().items() if "num_batches" not in name}
    frozen = build_model(cfg, CPU, weights)
    assert not any(isinstance(part, nn.BatchNorm2d) for part in frozen.modules())
    torch.testing.assert_close(features(frozen), features(plain))

    path, header = tmp_path / "model.safetensors", {"format_version": "1", "config": json.dumps(stored_settings(cfg))}
    save_weights(path, weights, header)
    stored, weights = read_model(path)
    activations = [
        sum(isinstance(part, nn.ReLU6) for part in each.modules())
        for each in (frozen, build_model(stored, CPU, weights))
    ]
    assert activations[0] > 20
    assert activations[1] == 0


def test_frozen_stages_do_not_learn():
    body = build_model(config(NAME="resnet10t", FROZEN_STAGES=1), CPU).backbone.bottom_up.body
    learning = {name.partition(".")[0] for name, weight in body.named_parameters() if weight.requires_grad}
    assert learning == {"layer2", "layer3"}


@pytest.mark.parametrize(
    ("name", "mean"),
    [("resnet18.a1_in1k", 123.675), ("mobilenetv2_050.lamb_in1k", 123.675), ("inception_v3.tf_in1k", 127.5)],
)
def test_input_is_normalised_as_the_encoder_was_pretrained(name, mean):
    cfg = config(NAME=name, PRETRAINED=True)
    adopt_encoder_statistics(cfg)
    assert cfg.MODEL.PIXEL_MEAN[0] == mean


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("swin_tiny_patch4_window7_224", "one size only"),
        ("resnet18.a1_in1", "Did you mean resnet18.a1_in1k"),
        ("resnet10t", "could not be had"),
    ],
)
def test_an_encoder_that_cannot_serve_is_refused_with_the_cause(tmp_path, name, message):
    (tmp_path / "torn.safetensors").write_bytes(b"torn")
    with pytest.raises(UserError, match=message):
        build_model(config(NAME=name, PRETRAINED=True, WEIGHTS=str(tmp_path / "torn.safetensors")), CPU)


@pytest.mark.parametrize(
    "setting", [{"BACKBONE.FREEZE_AT": 3}, {"RPN.SMOOTH_L1_BETA": 0.1}, {"ROI_BOX_HEAD.BBOX_REG_LOSS_TYPE": "giou"}]
)
def test_a_key_that_nothing_reads_is_refused_unless_a_run_has_begun_with_it(setting):
    cfg = load_config("pdam/demo", {"MODEL": setting})
    check_config(cfg, has_begun=True)
    with pytest.raises(UserError, match="has no effect"):
        check_config(cfg)


def test_mit_opens_weights_that_another_version_of_transformers_named(tmp_path):
    first, second = (MiTBackbone(name="mit-b1", weights=None).eval() for _ in range(2))
    first.body.save_pretrained(tmp_path)  # under the published names
    published = safetensors.torch.load_file(tmp_path / "model.safetensors")
    assert set(map(published_name, first.body.state_dict())) == published.keys()
    second.load_state_dict({f"body.{name}": value for name, value in published.items()})
    images = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(second(images), first(images))
