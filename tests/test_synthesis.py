import numpy as np
import pytest
import torch
from helpers import save
from scipy.ndimage import distance_transform_edt
from skimage.color import rgb2hed
from skimage.draw import disk
from skimage.filters import threshold_otsu

import uda
from uda import UserError
from uda.config.files import load_config
from uda.data.batches import boxes_of
from uda.data.crowding import pasted, with_decoys
from uda.data.patches import Crops, Patch
from uda.data.recolouring import palette_of, recoloured
from uda.data.smoothing import smoothed_outlines
from uda.datasets.phantom import fluorescence_phantom, phantom_labels, stained_phantom
from uda.imaging.readers import read_stored
from uda.imaging.stains import from_optical_density, optical_density
from uda.objects.labels import read_labels
from uda.objects.masks import grow
from uda.pipeline.synthesis import judge_contrast
from uda.synthesis.backgrounds import unguided_background
from uda.synthesis.contrast import nuclear_contrast
from uda.synthesis.cyclegan import CycleGAN, HistoryPool, InstanceNorm, stain_agreement
from uda.synthesis.inpainting import auxiliary_mask, inpaint_unlabelled
from uda.synthesis.renderer import StainRenderer
from uda.synthesis.roughening import roughen
from uda.synthesis.translation import CycleGANSynthesizer
from uda.tasks.instance import with_doubt

PINK, PURPLE = (235, 190, 215), (80, 50, 130)


def test_m_aux_on_a_drawn_example():
    image, labelled, invented = np.full((40, 40, 3), PINK, np.uint8), *np.zeros((2, 40, 40), bool)
    labelled[5:15, 5:15], invented[5:15, 15:25], invented[25:33, 10:18] = True, True, True
    image[labelled | invented] = PURPLE
    assert np.array_equal(auxiliary_mask(image, labelled), invented)
    result = inpaint_unlabelled(image, labelled)
    assert (result[labelled] == PURPLE).all()
    assert np.abs(result[~labelled].astype(int) - PINK).max() <= 6


def test_with_a_least_width_only_what_could_be_a_nucleus_is_erased():
    image, labelled, invented, fibre = np.full((64, 64, 3), PINK, np.uint8), *np.zeros((3, 64, 64), bool)
    labelled[5:17, 5:17], invented[40:52, 10:22], fibre[:, 45:48] = True, True, True
    image[labelled | invented | fibre] = PURPLE
    image[17, 5:17] = (120, 90, 150)  # the labelled one's soft edge
    result = inpaint_unlabelled(image, labelled, least_width=7)
    assert np.abs(result[invented].astype(int) - PINK).max() <= 6
    assert np.array_equal(result[:30], image[:30])
    assert (result[fibre] == PURPLE).all()


def test_polarity_is_the_correlation_of_the_mask_with_haematoxylin():
    pixels, labels = stained_phantom(np.random.default_rng(0))
    expected = np.corrcoef(rgb2hed(pixels)[..., 0].ravel(), labels.ravel() > 0)[0, 1]
    stained = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 127.5 - 1
    assert stain_agreement(torch.from_numpy(labels > 0)[None].float(), stained) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_roughening_textures_a_flat_background_and_leaves_nuclei_darker_than_it(seed):
    rng = np.random.default_rng(seed)
    labels = stained_phantom(rng)[1]
    rough = roughen(rng, Patch(np.dstack([np.uint8(255 - 120 * (labels > 0))] * 3), labels), 0.4)
    assert rough.pixels[labels == 0].std() > 10
    assert nuclear_contrast([rough]) > 0.15


def test_inpainting_beats_the_published_result(real_data, cli, tmp_path):
    folder = real_data / "inpainting"
    cli("inpaint", folder, "--output", tmp_path)
    for path in sorted((folder / "raw").iterdir()):
        raw, published, ours = (
            read_stored(each / path.name).pixels for each in (folder / "raw", folder / "published", tmp_path / "images")
        )
        labelled = read_labels(folder / "masks" / path.name) > 0
        stain = rgb2hed(raw)[..., 0]
        cut = threshold_otsu(stain)
        auxiliary, changed = (stain > cut) & ~labelled, (ours != raw).any(axis=2)
        assert not changed[labelled | (distance_transform_edt(~auxiliary) > 5)].any()
        left, left_published = (((rgb2hed(each)[..., 0] > cut) & ~labelled).sum() for each in (ours, published))
        assert left <= left_published
        fill, background, nuclei = (ours[auxiliary].mean(0), raw[~auxiliary & ~labelled].mean(0), raw[labelled].mean(0))
        assert np.linalg.norm(fill - background) < 0.35 * np.linalg.norm(nuclei - background)


def test_swapped_contrast_is_measured_and_stops_a_trained_generator(capsys):
    pixels, labels = stained_phantom(np.random.default_rng(0))
    right, swapped = (nuclear_contrast([Patch(pixels, labels)]), nuclear_contrast([Patch(255 - pixels, labels)]))
    assert right == pytest.approx(-swapped)
    assert right > 0.6
    with pytest.raises(UserError, match="painted nuclei as background"):
        judge_contrast(swapped, barely_trained=False)
    judge_contrast(swapped, barely_trained=True)
    assert "Warning" in capsys.readouterr().out


def test_each_cyclegan_loss_trains_only_its_own_networks():
    sizes = {"width": 4, "blocks": 1, "outer_kernel": 7, "padding_mode": "reflect", "critic_halvings": 2, "size": 32}
    gan = CycleGAN(**sizes, cycle_weight=10, identity_weight=5, polarity_weight=0)
    figures = gan(
        {"source": torch.rand(2, 3, 32, 32), "target": torch.rand(2, 3, 32, 32), "nuclei": torch.rand(2, 32, 32)}
    )
    weights = [
        gan.to_target[0][0].weight,
        gan.to_source[0][0].weight,
        gan.critics[0][0].weight,
        gan.critics[1][0].weight,
    ]
    for name in ("loss_generator", "loss_cycle", "loss_identity", "loss_critic"):
        reached = [
            g is not None for g in torch.autograd.grad(figures[name], weights, retain_graph=True, allow_unused=True)
        ]
        assert reached == [name != "loss_critic"] * 2 + [name == "loss_critic"] * 2
    adversarial = figures["loss_generator"] + figures["loss_critic"]
    torch.testing.assert_close(figures["loss"], adversarial + 10 * figures["loss_cycle"] + 5 * figures["loss_identity"])


def test_instance_norm_is_torchs():
    features = torch.randn(3, 4, 5, 5)
    torch.testing.assert_close(InstanceNorm()(features), torch.nn.functional.instance_norm(features))


def test_the_history_pool_fills_then_shows_old_fakes_half_of_the_time():
    torch.manual_seed(0)
    fakes = torch.arange(400.0).view(-1, 1, 1, 1).expand(-1, 3, 2, 2)
    shown = HistoryPool(50, 2)(fakes)
    assert torch.equal(shown[:50], fakes[:50])
    assert 0.4 < (shown[50:] < fakes[50:]).float().mean() < 0.6


@pytest.mark.parametrize("seed", range(5))
def test_crops_keep_labels_on_their_pixels_and_boxes_on_their_labels(seed):
    rng = np.random.default_rng(seed)
    labels = stained_phantom(rng, 100)[1]
    patch = Crops([Patch(np.dstack([np.uint8(labels > 0) * 255] * 3), labels)], (0.4, 1.5), 1.6, 3).draw(rng, 96)
    assert ((patch.pixels[..., 0] > 127) == (patch.labels != 0)).mean() > 0.98
    assert patch.labels.max() >= 3
    for value, (left, top, right, bottom) in enumerate(boxes_of(patch.labels[None])[0].int().tolist(), 1):
        assert (patch.labels[top:bottom, left:right] == value).sum() == (patch.labels == value).sum() > 0


def test_the_renderer_erases_real_nuclei_and_draws_its_own_in_their_colour():
    rng = np.random.default_rng(0)
    pixels, labels = stained_phantom(rng)
    erased = unguided_background(pixels, Patch(pixels).stains).pixels
    assert np.abs(erased[labels > 0].mean(0) - pixels[labels == 0].mean(0)).max() < 15
    glow, shapes = fluorescence_phantom(rng)
    renderer = StainRenderer(
        load_config(None), [Patch(np.dstack([255 - glow // 16] * 3).astype(np.uint8), shapes)], [Patch(pixels)]
    )
    patches = [renderer.draw(rng, 128) for _ in range(20)]
    assert nuclear_contrast(patches) > 0.5
    drawn = np.concatenate([patch.pixels[patch.labels > 0] for patch in patches])
    assert np.abs(drawn.mean(0) - pixels[labels > 0].mean(0)).max() < 30


def test_pasted_nuclei_bring_their_pixels_and_hide_no_nucleus():
    under, over = (Patch(*stained_phantom(np.random.default_rng(seed), 128)) for seed in (0, 1))
    crowd = pasted(under, over)
    assert under.labels.max() < crowd.labels.max() < under.labels.max() + over.labels.max()
    assert uda.evaluate(under.labels, crowd.labels * (under.labels > 0))["pixel_f1"] > 0.99
    added = distance_transform_edt((crowd.labels > 0) & (under.labels == 0)) > 3
    assert np.abs(crowd.pixels[added].astype(int) - over.pixels[added]).max() <= 1
    far = distance_transform_edt(over.labels == 0) > 4
    assert np.array_equal(crowd.pixels[far], under.pixels[far])


def test_decoys_bring_only_background_and_cover_no_nucleus_and_nothing_doubtful():
    under, over, shapes = (stained_phantom(np.random.default_rng(seed), 128)[1] for seed in range(3))
    under[:20] = over[-20:] = -1
    red_on_green = np.uint8(np.where(over[..., None] != 0, (255, 0, 0), (0, 255, 0)))
    black = np.zeros_like(red_on_green)
    patch = with_decoys(Patch(black, under), Patch(red_on_green, over), Patch(black, shapes))
    assert np.array_equal(patch.labels, under)
    assert patch.pixels[..., 0].max() == 0
    assert patch.pixels[..., 1][under != 0].max() < 15
    free = (distance_transform_edt(shapes > 0) > 3) & (distance_transform_edt((under == 0) & (over == 0)) > 7)
    assert patch.pixels[..., 1][free].min() > 250
    assert not patch.pixels[distance_transform_edt(shapes == 0) > 4].any()


def test_doubt_is_never_taught_as_background():
    labels, suspect = np.zeros((1, 40), np.int32), np.zeros((1, 40), bool)
    labels[0, 2:6], labels[0, 15:19], suspect[0, 1:7], suspect[0, 30:34] = 1, 2, True, True
    taught = with_doubt(labels, np.array([0.9, 0.3]), 0.5, suspect)[0]
    assert taught[[1, 3, 10, 16, 25, 31]].tolist() == [0, 1, 0, -1, 0, -1]


@pytest.mark.parametrize("synthesizer", ["CycleGANSynthesizer", "StainRenderer"])
def test_synthesize_writes_a_dataset_that_inpaint_takes(cli, tiny, tmp_path, synthesizer):
    cli("synthesize", "--config", tiny, "--output", tmp_path / "made", "SYNTHESIS.NAME", synthesizer)
    assert "6 paired" in cli("data", "check", tmp_path / "made", "--sheet", tmp_path / "sheet.png")
    assert (tmp_path / "made/synthesis.png").exists()
    save(tmp_path / "taken/images/a.png", np.zeros((4, 4), np.uint8))
    assert "already holds" in cli("inpaint", tmp_path / "made", "--output", tmp_path / "taken", status=1)
    cli("inpaint", tmp_path / "made", "--output", tmp_path / "clean")
    assert len(list((tmp_path / "clean/masks").iterdir())) == 6


def test_recolouring_gives_the_mean_and_covariance_of_the_other_image():
    rng = np.random.default_rng(0)
    own, other = (
        from_optical_density(rng.multivariate_normal(mean, mixing @ mixing.T, (240, 240)).astype(np.float32))
        for mean, mixing in zip(
            ([0.7, 1.0, 0.8], [1.3, 0.9, 0.7]), rng.uniform(0, 0.05, (2, 3, 3)) + 0.13 * np.eye(3), strict=True
        )
    )
    got, wanted = (
        optical_density(each).reshape(-1, 3) for each in (recoloured(Patch(own), palette_of(other), 1).pixels, other)
    )
    assert got.mean(axis=0) == pytest.approx(wanted.mean(axis=0), abs=0.01)
    assert np.cov(got.T) == pytest.approx(np.cov(wanted.T), abs=0.002)
    assert np.array_equal(recoloured(Patch(own), palette_of(other), 0).pixels, own)


def test_smoothing_takes_a_spur_off_and_keeps_areas_neighbours_and_doubt():
    labels = np.zeros((40, 70), np.int32)
    labels[disk((20, 16), 10)], labels[disk((20, 50), 10)], labels[:3] = 1, 3, -1
    round_ones = labels.copy()
    labels[20, 24:33] = 1
    smoothed = smoothed_outlines(labels)
    assert not smoothed[20, 29:33].any()
    assert np.sum(smoothed == 1) == pytest.approx(np.sum(labels == 1), rel=0.02)
    assert np.array_equal(smoothed[:, 35:], labels[:, 35:])
    assert uda.evaluate(round_ones.clip(0), smoothed.clip(0))["aji"] > 0.97


@pytest.mark.parametrize("count", [4, 30])
def test_the_cyclegan_sees_about_as_many_nuclei_as_the_target_has(count):
    def drawn(seed, count):
        labels = phantom_labels(np.random.default_rng(seed), 256, 11, count)
        return Patch(np.where(labels[..., None] > 0, np.uint8([70, 40, 130]), np.uint8([235, 170, 210])), labels)

    source, target = [drawn(seed, 60) for seed in range(3)], [drawn(seed, count) for seed in range(3, 6)]
    source = [Patch(each.pixels[..., [1, 1, 1]], each.labels) for each in source]
    settings = {"SYNTHESIS.CYCLEGAN": {"WIDTH": 4, "BLOCKS": 1, "COVERAGE": 1.0}}
    synthesizer = CycleGANSynthesizer(load_config(None, settings), source, [Patch(each.pixels) for each in target])
    made = [synthesizer.synthesize(np.random.default_rng(seed), 128) for seed in range(60)]
    wanted = np.mean([each.labels > 0 for each in target])
    assert np.mean([patch.labels > 0 for _, patch in made]) == pytest.approx(wanted, rel=0.3)
    # What lost its label has gone from the image too.
    assert max(np.mean(before[~grow(patch.labels != 0, 3)] < 150) for before, patch in made) < 0.001
