"""The batched Mask R-CNN against Detectron2's own and torchvision's operators."""

import numpy as np
import pytest
import torch
from detectron2.modeling import GeneralizedRCNN
from detectron2.structures import BitMasks, Boxes, ImageList, Instances, pairwise_iou
from detectron2.utils.events import EventStorage
from torchvision.ops import nms, roi_align

from uda import UserError
from uda.config.files import load_config
from uda.data.batches import boxes_of
from uda.datasets.phantom import phantom_labels
from uda.layers.sampling import FeatureTable
from uda.modeling.detectron.boxes import local_nms, subsample
from uda.modeling.detectron.roi_heads import mask_targets
from uda.modeling.detectron.rpn import label_anchors
from uda.modeling.detectron.views import VIEWS
from uda.trained.model_file import build_model
from uda.trained.networks import fold_batch_norms

CPU = torch.device("cpu")
PLAIN = {"MODEL.ENCODER": {"NAME": "test_resnet", "PRETRAINED": False}}


@pytest.fixture
def scene():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    labels = np.stack([phantom_labels(rng, 64, 9, count) for count in (6, 3)])
    boxes, truths = boxes_of(labels), []
    for image, image_boxes in zip(labels, boxes, strict=True):
        masks = BitMasks(torch.from_numpy(image == np.arange(1, image.max() + 1)[:, None, None]))
        classes = torch.zeros(len(masks), dtype=torch.long)
        truths.append(
            Instances((64, 64), gt_boxes=Boxes(image_boxes[: len(masks)]), gt_classes=classes, gt_masks=masks)
        )
    return torch.rand(2, 3, 64, 64) * 255, torch.from_numpy(labels), boxes, truths


def test_with_every_part_off_it_is_mask_rcnn(scene):
    # Batches larger than the supply of anchors and regions take all chance out of the sampling.
    everything = {"MODEL.RPN.BATCH_SIZE_PER_IMAGE": 10_000, "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 1000}
    cfg = load_config(None, PLAIN | everything)
    ours = build_model(cfg, CPU)
    cfg.MODEL.PROPOSAL_GENERATOR.NAME, cfg.MODEL.ROI_HEADS.NAME = "RPN", "StandardROIHeads"
    stock = GeneralizedRCNN(cfg)
    for head in (ours.roi_heads.mask_head.predictor, ours.roi_heads.box_predictor.cls_score):
        torch.nn.init.normal_(head.weight, std=0.1)
    stock.load_state_dict(ours.state_dict())
    images, labels, boxes, truths = scene
    features = ours.extract(images)
    scores = ours.proposal_generator.score_anchors(features)
    proposals = ours.proposal_generator.training_proposals(scores, (64, 64))
    losses = ours.proposal_generator.batch_losses(scores, boxes, labels)
    losses |= ours.roi_heads.batch_losses(ours.roi_heads.table(features), proposals, boxes, labels)
    given = [
        Instances((64, 64), proposal_boxes=Boxes(each[each.any(1)]), objectness_logits=each[each.any(1), 0])
        for each in proposals
    ]
    with EventStorage():
        expected = stock.proposal_generator(ImageList(images, [(64, 64)] * 2), features, truths)[1]
        expected |= stock.roi_heads(None, features, given, truths)[1]
    assert losses.keys() == expected.keys()
    for name, loss in losses.items():
        assert loss.mean().item() == pytest.approx(expected[name].item(), rel=0.02), name


def test_anchor_labels_are_the_matchers(scene):
    images, _, boxes, truths = scene
    model = build_model(load_config(None, PLAIN), CPU)
    scores = model.proposal_generator.score_anchors(model.extract(images))
    positive, negative = label_anchors(scores.grids, boxes, 0.3, 0.6)
    for image, truth in enumerate(truths):
        iou = pairwise_iou(truth.gt_boxes, Boxes(scores.anchors))
        expected = model.proposal_generator.anchor_matcher(iou.round(decimals=5))[1]
        assert torch.equal(positive[image], expected == 1)
        assert torch.equal(negative[image], expected == 0)


def test_mask_targets_and_logits_are_detectron2s(scene):
    _, labels, boxes, truths = scene
    count = len(truths[0])
    regions = boxes[:1, :count] + torch.rand(1, count, 4)
    cut = mask_targets(labels[:1], regions, torch.arange(1, count + 1)[None], 28)[0]
    assert (cut == truths[0].gt_masks.crop_and_resize(regions[0], 28)).float().mean() > 0.98
    heads, features = build_model(load_config(None, PLAIN), CPU).roi_heads, {"p2": torch.randn(1, 64, 16, 16)}
    expected = heads.mask_head.layers(heads.mask_pooler([features["p2"]], [Boxes(regions[0])]))[:, 0]
    torch.testing.assert_close(heads.mask_logits(heads.table(features), regions), expected)


@pytest.mark.parametrize("samples", [1, 2])
def test_roi_align_is_torchvisions(samples):
    torch.manual_seed(samples)
    maps = [torch.randn(2, 5, 12, 16, requires_grad=True), torch.randn(2, 5, 6, 8, requires_grad=True)]
    corners = torch.rand(20, 2) * 60 - 10
    boxes, image, level = (torch.cat([corners, corners + torch.rand(20, 2) * 40], 1), *torch.randint(2, (2, 20)))
    rois = torch.cat([image[:, None], boxes], 1)
    both = [
        roi_align(each, rois, 7, 1 / stride, samples, aligned=True) for each, stride in zip(maps, (4, 8), strict=True)
    ]
    expected = torch.where(level.view(-1, 1, 1, 1) == 0, *both)
    pooled = FeatureTable(maps, (4, 8)).roi_align(boxes, image, level, 7, samples)
    upstream = torch.randn_like(expected)
    ours, theirs = ((result, *torch.autograd.grad(result, maps, upstream)) for result in (pooled, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_subsampling_caps_positives_and_pads():
    positive, negative = torch.arange(20)[None] < 6, torch.arange(20)[None] > 16
    index, is_object, is_real = subsample(positive, negative, 8, 3)
    assert is_object[0].tolist() == [True] * 3 + [False] * 5
    assert positive[0, index[is_object]].all()
    assert sorted(index[is_real & ~is_object].tolist()) == [17, 18, 19]


def test_doubtful_pixels_teach_nothing(scene):
    images, labels, boxes, _ = scene
    model = build_model(load_config(None, PLAIN | {"MODEL.SEMANTIC_ON": True}), CPU)
    batch = {"images": images, "labels": 0 * labels, "boxes": 0 * boxes, "source_count": 2, "progress": 0}
    assert model(batch)["loss"] > 0
    assert model(batch | {"labels": 0 * labels - 1})["loss"] == 0


def test_local_nms_agrees_with_global():
    torch.manual_seed(0)
    corners = torch.rand(3000, 2) * 900
    boxes, scores = torch.cat([corners, corners + 10 + 15 * torch.rand(3000, 2)], 1), torch.rand(3000)
    ours, theirs = set(local_nms(boxes, scores, 0.3).tolist()), set(nms(boxes, scores, 0.3).tolist())
    assert len(ours ^ theirs) <= 0.002 * len(theirs)


@pytest.mark.parametrize("view", VIEWS)
def test_views_move_boxes_with_their_pixels(view):
    image, box = torch.zeros(1, 6, 9), torch.tensor([[1.0, 2, 4, 3]])
    image[0, 2:3, 1:4] = 1
    moved = view.apply_to_boxes(box, 6, 9)
    assert torch.equal(boxes_of(view.apply(image).int().numpy())[0], moved)
    assert torch.equal(view.undo(view.apply(image)), image)
    assert torch.equal(view.undo_boxes(moved, 6, 9), box)


@pytest.mark.parametrize("name", ["resnet18", "resnet10t", "resnetv2_18"])
def test_folding_batch_norm_changes_nothing(name):
    model = build_model(load_config(None, PLAIN | {"MODEL.ENCODER": {"NAME": name, "PRETRAINED": False}}), CPU)
    images = torch.rand(2, 3, 64, 64) * 255
    model.extract(images)
    expected = model.eval().extract(images)
    torch.testing.assert_close(fold_batch_norms(model).extract(images), expected, atol=1e-3, rtol=1e-3)


def test_a_failed_download_is_an_error(monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no connection")

    monkeypatch.setattr("timm.models._hub.hf_hub_download", offline)
    with pytest.raises(UserError, match=r"ImageNet weights of resnet18\.a1_in1k"):
        build_model(load_config("pdam/tnbc_cpu"), CPU)
