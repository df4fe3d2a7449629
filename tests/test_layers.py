import copy

import pytest
import torch
import torchvision.ops
from torch import nn
from torch.nn import functional as F

from uda import UserError
from uda.config.files import load_config
from uda.layers.damformer import EDAM, EFF
from uda.layers.deformable import DeformConv2d, deform_conv2d
from uda.layers.depthwise import WideDepthwiseConv2d, quicken_depthwise
from uda.layers.pcdf import CSF, PCDF, FusionUnit
from uda.layers.pruning import prune
from uda.modeling.detectron.mit import MiTBackbone
from uda.modeling.semantic import structure_loss
from uda.pipeline.segmenter import build_optimizer
from uda.trained.model_file import build_model

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("modulated", [False, True])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "dilation", "groups", "offset_groups"),
    [((3, 3), 1, 1, 1, 1, 1), ((3, 2), (2, 1), (0, 2), (1, 2), 2, 3), ((1, 1), 2, 0, 1, 6, 2)],
)
def test_deformable_convolution_is_torchvisions(
    device, modulated, kernel, stride, padding, dilation, groups, offset_groups
):
    def random(*shape):
        return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)

    images, weight, bias = random(2, 6, 9, 8), random(12, 6 // groups, *kernel), random(12)
    size, taps = (F.conv2d(images, weight, bias, stride, padding, dilation, groups).shape[2:], kernel[0] * kernel[1])
    offset, mask = (
        random(2, 2 * offset_groups * taps, *size),
        random(2, offset_groups * taps, *size) if modulated else None,
    )
    upstream, results = random(2, 12, *size), []
    for function in (deform_conv2d, torchvision.ops.deform_conv2d):
        output = function(images, 3 * offset, weight, bias, stride, padding, dilation, mask)
        results.append(
            (output, *torch.autograd.grad(output, [images, offset, weight, bias] + [mask] * modulated, upstream))
        )
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("modulated", [False, True])
def test_a_new_deformable_layer_is_the_convolution_it_replaces(modulated):
    conv, images = nn.Conv2d(4, 6, 3, 2, 2, 2, groups=2), torch.randn(1, 4, 9, 9)
    layer = DeformConv2d.from_conv(conv, modulated)
    torch.testing.assert_close(layer(images), conv(images))
    layer(images).square().sum().backward()
    assert layer.offsets.weight.grad.any()


def test_deformable_stages_keep_their_kernels():
    features = []
    for stages in ([], [3, 4]):
        torch.manual_seed(0)
        cfg = load_config(None, {"MODEL.ENCODER.PRETRAINED": False, "MODEL.DEFORMABLE.STAGES": stages})
        encoder = build_model(cfg, torch.device("cpu")).backbone.bottom_up
        features.append(encoder(torch.linspace(0, 1, 3 * 64 * 64).view(1, 3, 64, 64)))
    assert sum(isinstance(module, DeformConv2d) for module in encoder.modules()) == 8
    torch.testing.assert_close(*features, atol=1e-3, rtol=1e-3)


def test_csf_splits_odd_channels_and_reaches_two_pixels():
    csf, point = CSF(1, 5), torch.zeros(1, 1, 7, 7)
    point[..., 3, 3] = 1
    reach = (csf(point) != csf(0 * point))[0]
    assert reach[:, 2, 2].tolist() == [True] * 3 + [False] * 2
    assert reach[:, 1, 1].tolist() == [False] * 3 + [True] * 2


def test_csf_has_the_same_gradients_in_bf16():
    csf = CSF(40, 32).to(memory_format=torch.channels_last)
    features, gradients = torch.randn(2, 40, 56, 56).to(memory_format=torch.channels_last), []
    for halved in (False, True):
        with torch.autocast("cpu", enabled=halved):
            gradients += torch.autograd.grad(csf(features).float().square().mean(), csf.far.weight)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0.05)


def test_the_fusion_unit_on_a_worked_example():
    unit = FusionUnit(4).eval()
    for parameter in unit.parameters():
        nn.init.zeros_(parameter)
    deeper = torch.zeros(1, 4, 3, 3)
    deeper[..., 1, 1] = 72
    # Every gate is ½: c = 36 at the centre, whose 3×3 mean is 4.
    assert unit(torch.randn(1, 4, 3, 3), deeper)[0, 0].tolist() == [[1, 1, 1], [1, 10, 1], [1, 1, 1]]


@pytest.mark.parametrize("separable", [False, True])
def test_pruning_removes_shut_channels_and_keeps_the_output(separable):
    pcdf, levels = (PCDF([3, 5], [8, 8], separable).eval(), [torch.randn(2, 3, 12, 12), torch.randn(2, 5, 6, 6)])
    with torch.no_grad():
        pcdf.fusions[0].ccm.gate[2].bias[[1, 4, 6]] = -30
        pcdf.projections[0].weight[[1, 4, 6]] = 0
    before, size = pcdf(levels), sum(weight.numel() for weight in pcdf.parameters())
    assert prune(pcdf, lambda: pcdf(levels)) == [5]
    rebuilt = PCDF([3, 5], [8, 8], separable, kept=[5]).eval()
    rebuilt.load_state_dict(pcdf.state_dict())
    assert sum(weight.numel() for weight in rebuilt.parameters()) < size
    torch.testing.assert_close(rebuilt(levels)[0][..., 2:-2, 2:-2], before[0][..., 2:-2, 2:-2])


def test_edam_starts_without_attention_and_then_attends():
    edam, features = EDAM(16, 8).eval(), torch.randn(1, 16, 5, 5)
    reduced = edam.reduce(features)
    torch.testing.assert_close(edam(features), edam.output(2 * reduced))
    nn.init.constant_(edam.position_scale, 0.5)
    query, key, value = (part(features)[0].flatten(1) for part in (edam.query, edam.key, edam.value))
    attended = (value @ (query.T @ key).softmax(1).T).view_as(reduced)
    torch.testing.assert_close(edam(features), edam.output(2 * reduced + 0.5 * attended))


def test_eff_fuses_the_deepest_level_last():
    eff, seen = EFF(1, 4), []
    for step in eff.steps:
        step.register_forward_pre_hook(lambda _, given: seen.append((given[0][0, 1, 0, 0].item(), given[0].shape[-1])))
    eff([torch.full((1, 1, 8 >> level, 8 >> level), float(level)) for level in range(4)])
    assert seen == [(1, 4), (0, 8), (3, 8)]


def test_the_structure_loss_is_pranets():
    logit, truth = torch.randn(2, 1, 40, 40), (torch.rand(2, 1, 40, 40) > 0.7).float()
    weight = 1 + 5 * (F.avg_pool2d(truth, 31, 1, 15) - truth).abs()
    entropy = (weight * F.binary_cross_entropy_with_logits(logit, truth, reduction="none")).sum((1, 2, 3))
    shared, total = ((part * weight).sum((1, 2, 3)) for part in (logit.sigmoid() * truth, logit.sigmoid() + truth))
    expected = entropy / weight.sum((1, 2, 3)) + 1 - (shared + 1) / (total - shared + 1)
    torch.testing.assert_close(structure_loss(logit, truth[:, 0].int()), expected)


def test_mit_loads_a_classification_checkpoint_from_a_folder(tmp_path):
    from transformers import SegformerConfig, SegformerForImageClassification

    saved = SegformerForImageClassification(SegformerConfig(hidden_sizes=[64, 128, 320, 512])).eval()
    saved.save_pretrained(tmp_path / "b1")
    images = torch.randn(1, 3, 64, 64)
    features = MiTBackbone(name="mit-b1", weights=str(tmp_path / "b1")).eval()(images)
    torch.testing.assert_close(features["res5"], saved.segformer(images).last_hidden_state)
    assert [level.shape[1:] for level in features.values()] == [(64, 16, 16), (128, 8, 8), (320, 4, 4), (512, 2, 2)]
    with pytest.raises(UserError, match="lacks"):
        MiTBackbone(name="mit-b2", weights=str(tmp_path / "b1"))


@pytest.mark.parametrize(("sixteen_bits", "tolerance"), [(False, 1e-5), (True, 2e-2)])
@pytest.mark.parametrize(
    ("shape", "side", "bias"),
    [((2, 40, 56, 56), 7, True), ((1, 24, 112, 112), 7, True), ((3, 5, 6, 9), 5, False), ((2, 16, 1, 2), 7, True)],
)
def test_wide_depthwise_gradients_are_torchs(shape, side, bias, sixteen_bits, tolerance):
    plain = nn.Conv2d(shape[1], shape[1], side, padding=side // 2, groups=shape[1], bias=bias)
    quick = copy.deepcopy(plain)
    quicken_depthwise(quick)
    assert type(quick) is WideDepthwiseConv2d
    images, upstream = torch.randn(shape).to(memory_format=torch.channels_last).requires_grad_(), torch.randn(shape)
    with torch.autocast("cpu", enabled=sixteen_bits):
        output = quick(images)
    ours, theirs = (
        (result, *torch.autograd.grad(result, [images, *layer.parameters()], upstream))
        for result, layer in ((output.float(), quick), (plain(images), plain))
    )
    for mine, expected in zip(ours, theirs, strict=True):
        assert (mine - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize(
    "unlike", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding": 0}, {"kernel_size": 6}, {"out_channels": 8}]
)
def test_other_convolutions_are_left_to_torch(unlike):
    layer = nn.Conv2d(**{"in_channels": 4, "out_channels": 4, "kernel_size": 7, "padding": 3, "groups": 4} | unlike)
    quicken_depthwise(layer)
    assert type(layer) is nn.Conv2d


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_offsets_learn_as_at_a_fiftieth_of_the_rate(name):
    ours, images = DeformConv2d(4, 4, 3, padding=1), torch.randn(2, 4, 8, 8)
    plain = copy.deepcopy(ours)
    cfg = load_config(None, {"SOLVER": {"OPTIMIZER": name, "BASE_LR": 0.01, "WEIGHT_DECAY": 0}})
    groups = [{"params": [plain.weight, plain.bias], "lr": 0.01}, {"params": plain.offsets.parameters(), "lr": 2e-4}]
    reference = torch.optim.SGD(groups, momentum=0.9) if name == "sgd" else torch.optim.Adam(groups, betas=(0.9, 0.99))
    for layer, optimizer in ((ours, build_optimizer(cfg, ours)), (plain, reference)):
        for _ in range(3):
            optimizer.zero_grad()
            layer(images).square().sum().backward()
            optimizer.step()
    assert plain.offsets.weight.abs().max() > 1e-4
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
