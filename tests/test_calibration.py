"""What does not change the specimen does not change the answer. What cannot be judged is said."""

import cv2
import numpy as np
import pandas as pd
import pytest
from cell_specimens import glowing
from helpers import picture_of, save
from label_writers import text
from PIL import Image, ImageDraw, ImageFont
from skimage import data as samples
from skimage.segmentation import clear_border
from specimens import BLUE, BROWN, PINK, blurred, found_share, grain, ihc_phantom, light, well_phantom

import uda
from uda.datasets.phantom import fluorescence_phantom, phantom_labels, stained_phantom
from uda.imaging.calibration import Calibration, Given
from uda.imaging.light import Light
from uda.imaging.rasters import array_raster
from uda.imaging.stains import Stains, hues_of, lacks_eosin
from uda.imaging.survey import DIAMETERS, busy_places, pooled
from uda.segment.scale import scale_by_nuclei

VIOLET = np.array([0.58, 0.75, 0.32])
LAMPS = [(0.6, 0.6, 0.6), (1.04, 1.04, 1.04), (1, 0.88, 0.7), (0.72, 0.85, 1)]


@pytest.fixture(scope="module")
def field():
    return stained_phantom(np.random.default_rng(5), 384)


@pytest.fixture(scope="module")
def well():
    return well_phantom(180)


def row_of(model, pixels, *arguments, **options):
    return model.segment(pixels, *arguments, **options).summary().iloc[0]


def kind_of(pixels, **given):
    return array_raster(pixels, Given(**given)).calibration.stains.kind


def f1(labels, found):
    return uda.evaluate(labels, found)["object_f1"]


@pytest.mark.parametrize("with_glass", [False, True])
@pytest.mark.parametrize("stain", ["he", "ihc"])
def test_no_lamp_changes_the_count_the_area_the_stain_or_the_share(nuclei, field, stain, with_glass):
    pixels = field[0].copy() if stain == "he" else ihc_phantom(1, side=384)[0]
    if with_glass:
        pixels[:, 280:] = light(np.zeros((384, 104, 3)))
    floats = np.float32(pixels / 255)
    floats[0, 0] = 1.02
    plain, *others = (
        row_of(nuclei, each, 0.25) for each in (pixels, floats, *(cv2.multiply(pixels, (*lamp, 0)) for lamp in LAMPS))
    )
    assert (plain["stain"], plain["warning"]) == (stain, "")
    for row in others:
        assert (row["stain"], row["warning"]) == (stain, "")
        assert row[["nuclei", "tissue_mm2"]].tolist() == pytest.approx(
            plain[["nuclei", "tissue_mm2"]].tolist(), rel=0.03
        )
        assert row.get("percent_positive", 0) == pytest.approx(plain.get("percent_positive", 0), abs=1)


@pytest.mark.parametrize(
    "options",
    [{}, {"dab": np.array([0.35, 0.68, 0.64])}, {"strength": 5.5}, {"counterstain": 0.14}, {"blue": VIOLET}],
    ids=["brown", "reddish", "nearly black", "pale counterstain", "violet counterstain"],
)
def test_every_look_of_ihc_has_every_nucleus_and_its_share(nuclei, options):
    pixels, labels, brown = ihc_phantom(2, **options)
    for part in (np.s_[:, :], np.s_[100:260, 60:220]):
        result, ids = nuclei.segment(pixels[part]), labels[part]
        row = result.summary().iloc[0]
        assert row["stain"] == "ihc"
        assert found_share(clear_border(ids), result.labels()) == 1
        assert len(set(clear_border(ids)[brown[part]]) - {0}) <= row["positive"] <= len(set(ids[brown[part]]))


@pytest.mark.parametrize("counterstain", [(0.65, 0.7, 0.29), VIOLET], ids=["standard", "violet"])
@pytest.mark.parametrize("name", ["22_2", "6_2"])
def test_real_ki67_keeps_its_share_with_another_counterstain(nuclei, real_data, name, counterstain):
    plain = nuclei.segment(real_data / f"ihc/labelled/images/{name}.png")
    density, vectors = -np.log(plain.raster.whole().clip(1) / 255), plain.raster.calibration.stains.vectors
    amount = (density @ np.linalg.pinv(vectors))[..., :1].clip(0)
    row = row_of(nuclei, light(density + amount * (counterstain - vectors[0])))
    assert row["stain"] == "ihc"
    assert row["percent_positive"] == pytest.approx(plain.summary()["percent_positive"][0], abs=4)


def test_blue_stroma_has_no_eosin_and_even_pale_he_has(field):
    density = -np.log(field[0].clip(1) / 255)
    assert lacks_eosin(hues_of(light(density.mean(axis=2, keepdims=True) * (0.75, 0.55, 0.25), 255)))
    assert not any(lacks_eosin(hues_of(light(density * strength, 255))) for strength in (0, 0.4, 1))


def test_stains_are_told_apart_and_their_own_colours_are_measured(field):
    images = (field[0], ihc_phantom(0)[0], samples.immunohistochemistry(), cv2.cvtColor(field[0], cv2.COLOR_RGB2GRAY))
    assert list(map(kind_of, images)) == ["he", "ihc", "ihc", "brightfield"]
    for dab in (BROWN, np.array([0.35, 0.68, 0.64])):
        stains = array_raster(ihc_phantom(0, dab=dab)[0]).calibration.stains
        assert stains.vectors[0] == pytest.approx(BLUE / np.linalg.norm(BLUE), abs=0.02)
        # How much blue a brown holds cannot be told from the counterstain, but the two must span the true colour.
        assert abs(np.linalg.det([*stains.vectors, dab])) < 0.01
    assert abs(np.linalg.det([BLUE, BROWN, dab])) > 0.03
    scarce = array_raster(ihc_phantom(0, strength=0)[0], Given(stain="ihc")).calibration.stains
    assert (scarce.has_dab, scarce.vectors[1]) == (False, pytest.approx(BROWN, abs=0.01))


@pytest.mark.parametrize(
    ("colour", "stain", "is_positive"),
    [((22, 22, 75), None, False), ((12, 12, 40), None, False), ((15, 15, 30), None, False), ((8, 8, 8), "ihc", True)],
)
def test_dark_blue_is_not_positive_and_black_is_kept(colour, stain, is_positive):
    pixels, labels, brown = ihc_phantom(3)
    dark = labels % 4 == 2
    cover = blurred(dark, 0.8)[..., None]
    result = uda.load("nuclei", stain=stain).segment(np.uint8(pixels * (1 - cover) + cover * colour))
    found, positive = result.labels(), result.table().set_index("id")["positive"]
    assert found_share(labels * dark, found) > 0.9
    assert {positive[each] for each in np.flatnonzero(np.bincount(found[dark]) > 100) if each} == {is_positive}
    assert all(positive[each] for each in np.flatnonzero(np.bincount(found[brown]) > 100) if each)


@pytest.mark.parametrize(
    "colour", [(0.5, 0.9, 1.4), (0.9, 1.2, 1.5), (0.15, 1.3, 1.0)], ids=["iron", "melanin", "blood"]
)
def test_pigment_and_blood_leave_he_and_its_nuclei_as_they_are(nuclei, field, colour):
    noise = grain(field[1].shape, 2.5)
    granules = blurred(noise > np.quantile(noise, 0.95))[..., None]
    row = row_of(nuclei, np.uint8(field[0] * np.exp(-granules * colour)))
    assert (row["stain"], row["nuclei"]) == ("he", pytest.approx(field[1].max(), rel=0.12))


@pytest.mark.parametrize("colour", [(0.12, 0.75, 0.65), (0.09, 0.93, 0.35)], ids=["red", "magenta"])
def test_red_nuclei_are_found(nuclei, field, colour):
    amount = 0.2 + 0.05 * grain(field[1].shape, 2.5) + blurred(field[1] > 0) * (1.5 + 0.2 * grain(field[1].shape, 1.3))
    assert f1(field[1], nuclei.predict(light(amount[..., None] * colour))) > 0.85


def test_a_smear_gives_its_nuclei_and_not_its_cells(nuclei):
    rng, depth, labels = np.random.default_rng(0), np.zeros((640, 640)), np.zeros((640, 640), np.int32)
    for value, centre in enumerate(np.indices((5, 5)).reshape(2, -1).T * 125 + rng.integers(45, 95, (25, 2)), 1):
        outline = cv2.ellipse2Poly(centre.tolist(), rng.integers(45, 75, 2).tolist(), value * 40, 0, 360, 50)
        depth += cv2.fillPoly(np.zeros_like(depth), [outline], rng.uniform(0.2, 0.45))
        cv2.circle(labels, centre.tolist(), 7, value, cv2.FILLED)
    assert f1(labels, nuclei.predict(light(blurred(depth * (1 + 0.1 * grain(depth.shape, 3)) + (labels > 0))))) > 0.85


def test_large_nuclei_with_foci_and_a_few_figures_on_texture_are_whole_and_alone(nuclei):
    labels = phantom_labels(np.random.default_rng(0), 512, 40, 12)
    foci = blurred((grain(labels.shape, 2) > 1.7) & (labels > 0), 1.2)
    assert f1(labels, nuclei.predict(np.uint16(100 + 500 * blurred(labels > 0, 2) + 1500 * foci))) > 0.9
    labels = phantom_labels(np.random.default_rng(1), 512, 13, 5)
    texture = 300 + 35 * grain(labels.shape, 4) + 10 * grain(labels.shape, 0.5)
    assert f1(labels, nuclei.predict(np.uint16(texture + 1500 * blurred(labels > 0, 1.3)))) == 1


def test_an_overview_is_refused_or_flagged_in_the_table_the_page_and_the_terminal(cli, field, tmp_path):
    section = stained_phantom(np.random.default_rng(0), 1200, area_each=700)[0]
    for name, side in (("thumbnail", 100), ("low", 270)):
        save(tmp_path / f"in/{name}.png", cv2.resize(section, (side, side), interpolation=cv2.INTER_AREA))
    save(tmp_path / "in/good.png", field[0])
    printed = cli("predict", "nuclei", tmp_path / "in", "--output", tmp_path, "--format", "summary", status=1)
    table = pd.read_csv(tmp_path / "summary.csv", index_col="image").fillna("")
    assert "too coarse" in table.loc["thumbnail.png", "error"]
    assert "too coarse" in (warning := table.loc["low.png", "warning"])
    assert f"Warning: low: {warning}" in printed
    assert warning in (tmp_path / "summary.html").read_text("utf-8")
    assert table.loc["good.png", ["stain", "warning"]].tolist() == ["he", ""]
    assert table.loc["good.png", "diameter_px"] == pytest.approx(18, abs=1.5)


@pytest.mark.parametrize("seed", range(4))
def test_cells_whose_arms_hold_most_of_the_signal_are_flagged_and_their_nuclei_are_not(nuclei, seed):
    rng, cores, arms = np.random.default_rng(seed), np.zeros((400, 400), np.uint8), np.zeros((400, 400), np.uint8)
    for centre in np.mgrid[50:400:100, 50:400:100].reshape(2, -1).T + rng.integers(-15, 15, (16, 2)):
        cv2.circle(cores, centre.tolist(), 10, 1, cv2.FILLED)
        for _ in range(7):
            cv2.line(arms, centre.tolist(), (centre + rng.integers(-60, 60, 2)).tolist(), 1, 2)
    planes = np.dstack(glowing(800.0 * cores, 800.0 * (cores | arms)))
    right, wrong = (nuclei.segment(planes, channel=channel) for channel in (0, 1))
    assert not right.warnings
    assert ("outside what was outlined" if len(wrong) else "none was found") in wrong.warnings[0]
    assert "outside what was outlined" in nuclei.segment(planes, channel=1, diameter=10).warnings[0]


def test_a_pixel_size_is_obeyed_and_one_that_no_nucleus_fits_is_flagged(nuclei, field):
    result = nuclei.segment(field[0], 0.05)
    assert result.scale.zoom == pytest.approx(0.2)
    assert "--pixel-size" in result.warnings[0]


@pytest.mark.parametrize(
    ("diameter", "pixel_size", "zoom"),
    [
        (20, None, 1),
        (None, None, 1),
        (11.5, None, 2),
        (92, None, 0.25),
        (12, 0.25, 1),
        (92, 0.25, 0.25),
        (200, 0.25, 1),
    ],
)
def test_nuclei_change_the_zoom_only_if_they_could_be_nuclei(diameter, pixel_size, zoom):
    calibration = Calibration(light=Light((0,), 255), stains=Stains(), diameter=diameter, pixel_size=pixel_size)
    assert scale_by_nuclei(calibration, 23, 1).zoom == pytest.approx(zoom, rel=0.01)


def test_halvings_that_agree_give_their_diameter_and_those_that_differ_give_doubt():
    def judged(*diameters):
        sizes = np.array([[*(each == DIAMETERS.round()), False] for each in diameters], float)
        return pooled(np.full((len(sizes), 4), 0.25), sizes, np.arange(len(sizes)))

    assert judged(32, 16, 8)[2:] == pytest.approx((32, 0, 0), abs=0.1)
    assert judged(8, 32).spread > 1


@pytest.mark.parametrize("form", ["16 bits", "8 bits", "jpeg", "floats"])
def test_an_empty_well_has_no_nuclei_and_no_error(nuclei, tmp_path, form):
    rows = np.linspace(0, 1, 400)[:, None]
    pixels = 125 + 30 * np.sin(2 * rows) + np.random.default_rng(0).normal(0, 4, (400, 500))
    file, stored = {
        "16 bits": ("a.tif", np.uint16(pixels)),
        "8 bits": ("a.png", np.uint8(pixels / 4)),
        "jpeg": ("a.jpg", np.uint8(pixels / 16)),
        "floats": ("a.tif", np.float32(pixels / 4095)),
    }[form]
    assert row_of(nuclei, save(tmp_path / file, stored))[["nuclei", "warning"]].tolist() == [0, ""]


@pytest.mark.parametrize("turns", range(4))
def test_real_empty_wells_stay_empty_as_jpeg(real_data, nuclei, tmp_path, turns):
    for name in ("F13_s7", "L01_s2"):
        well = cv2.imread(next((real_data / "bbbc039/images").glob(f"*_{name}_*")), cv2.IMREAD_UNCHANGED)
        Image.fromarray(np.uint8(np.rot90(well, turns) // 4)).save(tmp_path / "a.jpg", quality=75)
        result = nuclei.segment(tmp_path / "a.jpg")
        assert (result.summary()["stain"][0], len(result) <= 2) == ("fluorescence", True)


def with_bar(pixels):
    picture = Image.fromarray(np.uint8(pixels))
    draw, (width, height) = ImageDraw.Draw(picture), picture.size
    draw.rectangle((width - 160, height - 22, width - 30, height - 14), fill=255)
    draw.text((width - 140, height - 56), "50 um", fill=255, font=ImageFont.load_default(24))
    return np.array(picture)


@pytest.mark.parametrize(
    "change",
    [
        lambda glow: with_bar(230 * glow),
        lambda glow: with_bar(30 * glow),
        lambda glow: np.pad(np.uint8(60 * glow), ((0, 120), (0, 120)), constant_values=255),
        lambda glow: np.pad(np.uint16(3000 + 900 * glow), ((0, 200), (0, 200))),
        lambda glow: np.uint16(100 + 1000 * glow + 6e4 * blurred(np.hypot(*np.ogrid[-410:38, -400:48]) < 2.5)),
    ],
    ids=["bar", "bar on a dim field", "white margin", "black surround", "speck"],
)
def test_what_is_no_part_of_a_well_hides_no_nucleus_and_adds_none(nuclei, well, change):
    plain, found = nuclei.predict(np.uint8(230 * well[0])), nuclei.predict(change(well[0]))
    assert found.max() == pytest.approx(plain.max(), abs=2)
    assert not found[385:, 275:].any()
    assert f1(plain, found[:448, :448]) > 0.95


@pytest.mark.parametrize("shade", [0, 255])
def test_a_margin_round_a_dim_section_is_neither_its_white_nor_tissue(nuclei, shade):
    pixels = np.uint8(ihc_phantom(1)[0] * 0.65)
    plain, framed = (
        nuclei.segment(np.pad(pixels, [(width,), (width,), (0,)], constant_values=shade), 0.25) for width in (0, 90)
    )
    assert len(framed) == pytest.approx(len(plain), rel=0.05)
    assert framed.raster.calibration.light.clear == pytest.approx(plain.raster.calibration.light.clear, rel=0.01)
    assert framed.summary()["tissue_mm2"][0] <= 1.02 * 320**2 / 16e6


def test_tissue_is_not_ink_padding_or_a_wide_hole_but_includes_pale_stroma(nuclei):
    y, x = np.indices((1200, 1200))
    density = np.zeros((1200, 1200, 3))
    density[600:1050, 150:600] = -np.log(stained_phantom(np.random.default_rng(0), 450)[0].clip(1) / 245)
    density[600:1050, 600:750] = 0.1 * PINK
    density[750:900, 300:450] = density[960:975, 300:315] = 0
    stroke = blurred(np.abs(y + 0.1 * x - 250) < 70, 5) * (1 + 0.2 * grain(y.shape, 20))
    pixels = light(density + stroke[..., None] * np.where(x[..., None] < 550, (1.8, 0.5, 0.7), (2, 2, 2)), 238)
    pixels[:, 1080:] = 255
    assert row_of(nuclei, pixels, 0.5)["tissue_mm2"] == pytest.approx((450 * 600 - 150**2) / 4e6, rel=0.02)


def test_dapi_in_any_colour_is_segmented_and_a_channel_is_obeyed(nuclei, well, tmp_path):
    glow, rng = 220 * well[0][..., None], np.random.default_rng(0)
    plain = nuclei.predict(np.uint8(glow))
    camera = glow * (0, 0, 1) + rng.normal(14, 1, (448, 448, 3))
    for name, pixels in {"blue.jpg": glow * (0, 0, 1), "azure.png": glow * (0, 0.45, 1), "camera.png": camera}.items():
        assert f1(plain, nuclei.segment(save(tmp_path / name, np.uint8(pixels))).labels()) > 0.95
    merge = np.uint8(np.dstack([*(90 + 20 * grain(plain.shape, 8, seed) for seed in (1, 2)), glow]))
    result = nuclei.segment(save(tmp_path / "merge.png", merge), channel="blue")
    assert np.array_equal(result.labels(), plain)
    assert {"intensity", "mean_red"} <= set(result.table())


def test_a_channel_of_a_stained_image_is_obeyed_and_stays_brightfield(field, tmp_path):
    assert np.array_equal(
        picture_of(save(tmp_path / "a.png", field[0]), channel="red"),
        picture_of(save(tmp_path / "r.png", field[0][..., 0])),
    )
    assert kind_of(field[0], channel="red") == "brightfield"


@pytest.mark.parametrize("dim", [1, 0.5])
def test_grey_images_have_one_polarity_in_either_file_and_a_choice_is_obeyed(field, tmp_path, dim):
    stained = np.uint8(dim * cv2.cvtColor(field[0], cv2.COLOR_RGB2GRAY))
    glowing = np.uint8(dim * fluorescence_phantom(np.random.default_rng(0))[0] / 12)
    for pixels, own in ((stained, "brightfield"), (glowing, "fluorescence")):
        for modality in ("auto", "brightfield", "fluorescence"):
            one, three = (array_raster(each, Given(modality=modality)) for each in (pixels, np.dstack([pixels] * 3)))
            assert one.calibration.stains.kind == three.calibration.stains.kind == modality.replace("auto", own)
            assert np.array_equal(one.whole(), three.whole())


def test_a_stated_white_and_stain_vectors_are_obeyed(nuclei, cli, tmp_path):
    labels = phantom_labels(np.random.default_rng(0), 200, 11, 20)
    density = blurred(labels > 0, 0.6)[..., None] * 0.5 * BROWN + 0.2 * BLUE / np.linalg.norm(BLUE)
    image = save(tmp_path / "a.png", np.uint8(np.rint((240, 220, 200) * 10**-density)))
    stated = {"Stain 1": "DAB", "Values 1": "0.27 0.57 0.78 ", "Stain 2": "Hematoxylin", "Values 2": "0.65 0.6 0.29"}
    vectors = text(tmp_path / "stains.json", stated | {"Background": " 255 255 255"})
    options = ("--output", tmp_path / "out", "--format", "csv,summary", "--stain-vectors", vectors)
    cli("predict", "nuclei", image, *options, "--white", "240,220,200")
    table = pd.read_csv(tmp_path / "out/a.csv")
    assert table[["haematoxylin", "dab"]].median().tolist() == pytest.approx([0.2, 0.47], abs=0.04)
    assert pd.read_csv(tmp_path / "out/summary.csv")["options"][0].endswith("240,220,200 --stain-vectors stains.json")
    assert nuclei.segment(image).table()["haematoxylin"].median() < 0.05
    assert "three numbers" in cli("predict", "nuclei", image, *options, "--white", "240", status=1)
    assert "for brightfield" in cli("predict", "nuclei", image, *options, "--stain", "fluorescence", status=1)
    text(vectors, {"Stain 1": "DAB"})
    assert "Values 2" in cli("predict", "nuclei", image, *options, status=1)


def test_thick_frozen_sections_in_grey_and_dim_crops_of_fluorescence_keep_their_polarity(real_data):
    for path in (real_data / "cryonuseg/images").iterdir():
        assert kind_of(cv2.imread(path, cv2.IMREAD_GRAYSCALE)) == "brightfield", path
    for path in (real_data / "dapi/train/images").iterdir():
        assert kind_of(cv2.imread(path, cv2.IMREAD_UNCHANGED)[:256, :256]) == "fluorescence", path


@pytest.mark.parametrize("name", ["ihc/labelled/images/6_2.png", "ihc/unlabelled/Lung1.png", "tnbc/Slide_01/01_1.png"])
def test_real_fields_keep_their_figures_under_any_lamp(real_data, nuclei, name):
    pixels = np.asarray(Image.open(real_data / name).convert("RGB"))
    plain, *others = (row_of(nuclei, np.uint8(pixels * np.minimum(lamp, 1))) for lamp in [1, *LAMPS])
    for row in others:
        assert (row["stain"], row["nuclei"]) == (
            "ihc" if "ihc" in name else "he",
            pytest.approx(plain["nuclei"], rel=0.05),
        )
        assert row.get("percent_positive", 0) == pytest.approx(plain.get("percent_positive", 0), abs=4)


def test_the_places_that_are_surveyed_stay_under_a_dim_lamp_and_go_to_what_little_there_is(field):
    def places(grey):
        return busy_places(np.float32(grey), np.ones(grey.shape, bool), grey.shape, 8)

    grey = field[0].mean(axis=2)
    assert len(set(places(grey))) == 8
    assert set(places(grey)) == set(places(np.rint(field[0] * 0.4).mean(axis=2)))
    lone = cv2.circle(np.zeros((800, 800), np.uint8), (500, 300), 3, 200, cv2.FILLED)
    assert np.abs(np.subtract(places(lone), (300, 500))).max() <= 8
    needle = np.random.default_rng(0).normal(240, 1, (1000, 1000))
    needle[500:520, 100:868] = np.tile(grey[:20], 2)
    assert all(490 < y < 530 for y, _ in places(needle))


@pytest.mark.parametrize("seed", range(4))
def test_a_scrap_of_tissue_on_a_wide_blank_slide_is_still_he(seed):
    pixels = np.full((6000, 6000, 3), 240, np.uint8)
    pixels[1100 * seed :, 1300 * seed :][:192, :192] = stained_phantom(np.random.default_rng(seed), 192)[0]
    assert kind_of(pixels) == "he"
