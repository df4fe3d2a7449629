import math

import numpy as np
import pytest
import torch

from uda.config.files import load_config
from uda.data.augmentation import on_device
from uda.data.batches import SegmentationBatches
from uda.data.patches import Crops, Patch
from uda.datasets.phantom import stained_phantom
from uda.layers.damformer import DAMFormerDecoder
from uda.layers.deformable import DeformConv2d
from uda.layers.gradient_reversal import reverse_gradient
from uda.layers.pcdf import PCDF
from uda.modeling import Discriminator, Features
from uda.modeling.adaptation import Adaptation, ramp, task_weight
from uda.modeling.discriminators import ImageLevel, SemanticLevel
from uda.pipeline.inputs import prepare
from uda.pipeline.segmenter import finished, initial_model
from uda.trained.model_file import build_model

LEVELS = {
    "ImageLevel": ["loss_rpn_cls", "loss_rpn_loc"],
    "SemanticLevel": ["loss_semantic"],
    "InstanceLevel": ["loss_cls", "loss_box_reg", "loss_mask"],
}
STEM = (torch.nn.Conv2d, torch.nn.BatchNorm2d)
TASK_LOSSES = [name for names in LEVELS.values() for name in names]


def model_and_batch(config, settings=None, empty=False):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    pixels, labels = stained_phantom(rng)
    source, target = (Crops([Patch(pixels, labels * (not empty))], (1, 1)), Crops([Patch(255 - pixels)], (1, 1)))
    model = build_model(load_config(str(config), settings), torch.device("cpu"))
    return model, on_device(SegmentationBatches(source, 2, target, 2, [64], 0)(rng, 0.3), torch.device("cpu"))


def test_the_grl_keeps_values_and_reverses_gradients():
    values = torch.tensor([1.0, -2.0], requires_grad=True)
    passed = reverse_gradient(values, 0.25)
    (passed * torch.tensor([4.0, 8.0])).sum().backward()
    assert (passed.tolist(), values.grad.tolist()) == ([1, -2], [-1, -2])


def test_alpha_is_capped_at_each_position_then_averaged_and_detached():
    logits = torch.tensor([0.8, 0.5, 0.1]).logit().requires_grad_()
    alpha = task_weight(logits, 0, 2)
    assert alpha.item() == pytest.approx((0.2 / 0.8 + 1 + 2) / 3)
    assert not alpha.requires_grad
    assert task_weight(torch.tensor([1e4, -1e4]), 0.5, 1.5).item() == 1


def test_the_ramp():
    assert [ramp(0), ramp(0.1), ramp(1)] == pytest.approx([0, math.tanh(0.5), math.tanh(5)])


@pytest.mark.parametrize("level", LEVELS)
def test_each_alpha_scales_its_own_losses(tiny, level):
    settings = {"LEVELS": [level], "RAMP": "loss", "ALPHA_FLOOR": 0.3, "ALPHA_CEILING": 0.3}
    model, batch = model_and_batch(tiny, {"MODEL.ADAPTATION": settings})
    figures = model(batch)
    tasks = sum(figures[name] * (0.3 if name in LEVELS[level] else 1) for name in TASK_LOSSES)
    assert figures["loss"].item() == pytest.approx((tasks + math.tanh(1.5) * figures[f"loss_domain/{level}"]).item())


@pytest.mark.parametrize("level", LEVELS)
def test_each_discriminator_reaches_the_backbone_from_both_domains_reversed(tiny, level):
    gradients = []
    for scale in (1.0, -0.5):
        model, batch = model_and_batch(tiny, {"MODEL.ADAPTATION": {"REVERSAL_SCALE": scale, "RAMP": "none"}})
        model.backbone.eval()  # batch norm would pass gradients from one image to another
        batch["images"].requires_grad_()
        gradients += torch.autograd.grad(model(batch)[f"loss_domain/{level}"], batch["images"])
    assert (gradients[0].flatten(1).abs().sum(1) > 0).tolist() == [True] * 4
    torch.testing.assert_close(gradients[0], -2 * gradients[1], atol=0, rtol=1e-4)


class Reader(Discriminator):
    reweights = ("task",)

    def select(self, features):
        return features.pyramid["z"]

    def forward(self, selected):
        return selected


def test_the_backbone_is_pushed_towards_the_other_domain_and_saturation_is_finite():
    adaptation = Adaptation(discriminators={"d": Reader()}, alpha_range=(0, 2), ramp_on="gradient", reversal_scale=1)
    z = torch.tensor([0.0, 0.0], requires_grad=True)
    adaptation({"task": torch.ones(1)}, Features({"z": z}), 1, 0.1)["loss"].backward()
    assert z.grad.tolist() == pytest.approx([math.tanh(0.5) / 4, -math.tanh(0.5) / 4])
    for extreme in ([1e4, -1e4], [-1e4, 1e4]):
        figures = adaptation({"task": torch.ones(1)}, Features({"z": torch.tensor(extreme)}), 1, 0.5)
        assert all(value.isfinite() for value in figures.values())
        assert figures["accuracy/d"] == (extreme[0] > 0)


def test_discriminator_inputs():
    pyramid = {"p2": torch.arange(4.0).view(1, 1, 2, 2), "p3": torch.full((1, 1, 1, 1), 10.0)}
    assert ImageLevel(channels=1, widths=(1,)).select(Features(pyramid)).item() == 11.5
    entropy = SemanticLevel(widths=(1,), upsampling=1).select(Features({}, torch.full((1, 1, 1, 1), 0.8).logit()))
    assert entropy.flatten().tolist() == pytest.approx([-0.2 * math.log(0.2), -0.8 * math.log(0.8)])


def test_the_instance_level_sees_regions_chosen_without_labels(tiny):
    model, batch = model_and_batch(tiny)
    seen = []
    model.adaptation.discriminators["InstanceLevel"].register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    model(batch)
    model(batch | {"labels": 0 * batch["labels"], "boxes": 0 * batch["boxes"]})
    assert torch.equal(*seen)


def test_a_batch_with_no_objects_teaches_background_and_nothing_else(tiny):
    model, batch = model_and_batch(tiny, empty=True)
    figures = model(batch)
    figures["loss"].backward()
    assert [figures[name] for name in ("loss_rpn_loc", "loss_box_reg", "loss_mask")] == [0, 0, 0]
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
    assert (model.proposal_generator.rpn_head.objectness_logits.bias.grad > 0).all()
    nucleus, background = model.roi_heads.box_predictor.cls_score.bias.grad
    assert nucleus > 0 > background


@pytest.mark.parametrize(
    ("part", "settings"),
    [
        (DeformConv2d, {"MODEL.DEFORMABLE": {"STAGES": [3, 4], "MASK_HEAD": True}}),
        (PCDF, {"MODEL.BACKBONE.NAME": "PCDFBackbone"}),
        (DAMFormerDecoder, {"MODEL.SEM_SEG_HEAD": {"NAME": "DAMFormerHead", "IN_FEATURES": []}}),
    ],
)
def test_other_parts_alone_lower_the_loss_of_pdam(tiny, part, settings):
    model, batch = model_and_batch(tiny, settings | {"MODEL.ADAPTATION.LEVELS": []})
    weights = [weight for each in model.modules() if isinstance(each, part) for weight in each.parameters()]
    optimizer, losses = torch.optim.Adam(weights, 3e-3), []
    for _ in range(8):
        torch.manual_seed(0)
        with torch.autocast("cpu"):
            losses.append(model(batch)["loss"])
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] - 0.02
    assert all(each.grad is not None and each.grad.isfinite().all() for each in weights)


def test_batch_norm_ends_with_the_statistics_of_the_target_alone(tiny):
    data, _ = prepare(load_config(str(tiny), {"MODEL.ENCODER.TARGET_NORM": True}))
    data.target = [Patch(np.full((96, 96, 3), (200, 90, 160), np.uint8))]
    model = initial_model(data.cfg)
    conv, norm = (next(each for each in model.backbone.bottom_up.modules() if type(each) is kind) for kind in STEM)
    finished(model, data, None)
    image = torch.tensor([200.0, 90, 160])[None, :, None, None].expand(1, 3, 64, 64)
    expected = conv((image - model.pixel_mean) / model.pixel_std).mean((0, 2, 3))
    torch.testing.assert_close(norm.running_mean, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["pdam/tnbc_paper", "pdam/kumar_paper"])
def test_paper_configs_have_the_published_sizes(name):
    with torch.device("meta"):
        model = build_model(load_config(name, {"MODEL.ENCODER.PRETRAINED": False}), torch.device("meta"))
    assert len(model.backbone.bottom_up.body.layer3) == 23
    widths = {
        level: [len(weight) for weight in part.parameters() if weight.ndim > 1]
        for level, part in model.adaptation.discriminators.items()
    }
    assert widths["ImageLevel"] == [256, 512, 512, 2]
    assert widths["SemanticLevel"][::3] == [64, 128, 256, 512, 2]
    assert widths["InstanceLevel"] == [1024, 256, 1]


def test_the_step_never_makes_the_host_wait_for_a_value(tiny, monkeypatch):
    # Meta tensors hold no values, so reading one, or a shape that depends on one, fails. NMS is torchvision's.
    monkeypatch.setattr("uda.modeling.detectron.rpn.nms", lambda boxes, scores, _: scores.argsort())
    model, batch = model_and_batch(tiny)
    figures = model.to("meta")(
        {key: value.to("meta") if torch.is_tensor(value) else value for key, value in batch.items()}
    )
    figures["loss"].backward()
    assert all(weight.grad.is_meta for weight in model.parameters())
