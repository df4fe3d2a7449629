"""`uda predict` accounts for every input, and replaces only what it can prove that it wrote."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import save
from label_writers import box, feature, text

from uda.datasets.phantom import stained_phantom


@pytest.fixture
def predict(dense, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, patient in enumerate("ab"):
        save(tmp_path / patient / "HE.png", stained_phantom(np.random.default_rng(seed), 128)[0])
    return lambda source, formats, *more, output="out", status=0: cli(
        "predict", dense, source, "--output", output, "--format", formats, *more, status=status
    )


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_an_edited_output_survives_all_but_overwrite(predict):
    predict("a", "geojson")
    made = Path("out/HE.geojson").read_bytes()
    Path("out/HE.geojson").write_text("corrected")
    predict("a", "geojson,csv")
    before = contents()
    assert "edited" in predict("a", "csv", "--views", 2, status=1)
    assert contents() == before
    assert before[Path("out/HE.geojson")] == b"corrected"
    predict("a", "geojson", "--overwrite")
    assert Path("out/HE.geojson").read_bytes() == made


def test_another_image_of_the_same_name_replaces_nothing_but_a_moved_one_is_known(predict):
    predict("a", "csv")
    before = contents()
    for formats in ("csv", "labels"):
        assert "another image" in predict("b", formats, status=1)
    shutil.move("a", "moved")
    assert "done before" in predict("moved", "csv")
    shutil.copy("b/HE.png", "moved")
    assert "another image" in predict("moved", "csv", status=1)
    assert contents() == before
    assert str(Path.cwd()).encode() not in b"".join(before.values())


def test_other_options_leave_no_stale_format(predict):
    predict("a", "labels,csv")
    count = len(pd.read_csv("out/HE.csv"))
    predict("a", "labels", "--region", text(Path("left.geojson"), feature(box(0, 0, 60, 128), "annotation")))
    assert 0 < len(pd.read_csv("out/HE.csv")) == tifffile.imread("out/HE.tif").max() < count


@pytest.mark.parametrize("renames", range(8))
def test_a_rerun_that_dies_at_any_point_can_be_run_again(predict, monkeypatch, renames):
    predict("a", "labels,csv", "--views", 4, output="straight")
    predict("a", "labels,csv")
    replace, left = Path.replace, iter(range(renames))

    def replace_or_die(partial, path):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(partial, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_die)
        predict("a", "labels,csv", "--views", 4, status=130 if renames < 7 else 0)
    predict("a", "labels,csv", "--views", 4)
    assert all(Path("out", name).read_bytes() == Path("straight", name).read_bytes() for name in ("HE.csv", "HE.tif"))


@pytest.mark.parametrize("output", ["a", "a/results"])
def test_writing_among_the_inputs_is_harmless(predict, output):
    predict("a", "labels,overlay,coco", output=output)
    assert "1 of 1 inputs" in predict("a", "labels")
    assert "done before" in predict("a", "labels", output=output)


def test_every_file_under_an_input_is_done_or_named(predict):
    for name in ("top.png", "p1/x.png", "p1/deep/er/x.png", "p2/images/y.png", "p2/z.png", os.fsdecode(b"caf\xe9.png")):
        save(Path("cohort", name), np.full((20, 20, 3), 240, np.uint8))
    for name in ("notes.txt", "Thumbs.db", "scan.vsi", "odd.xyz", "s.mrxs", "s/Data0.dat", "t(0,1).jpg"):
        text(Path("cohort", name), "")
    text(Path("cohort/t.vms"), "[Virtual Microscope Specimen]\nImageFile=t(0,1).jpg\n")
    Path("cohort/p1/loop").symlink_to("..")
    printed = predict("cohort", "csv", status=1)
    done = {path.relative_to("out").as_posix() for path in Path("out").rglob("*.csv")}
    assert done == {"top.csv", "p1/x.csv", "p1/deep/er/x.csv", "p2/images/y.csv", "p2/z.csv", "caf%E9.csv"}
    assert all(name in printed for name in ("scan.vsi", "odd.xyz", "s.mrxs", "t.vms"))
    assert not any(name in printed for name in ("notes", "Thumbs", "Data0", "t(0,1)"))


def test_haematoxylin_is_an_optical_density_to_base_10(cli, tmp_path):
    labels = stained_phantom(np.random.default_rng(0), 128)[1]
    density = np.where(labels[..., None], 0.6 * np.array([0.65, 0.70, 0.29]), 0.2 * np.array([0.07, 0.99, 0.11]))
    image = save(tmp_path / "a.png", np.rint(255 * 10**-density).astype(np.uint8))
    given = ("--labels", save(tmp_path / "labels.tif", labels), "--white", "255,255,255")  # no glass is in view
    cli("measure", image, *given, "--stain", "he", "--output", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/a.csv")["haematoxylin"].to_numpy() == pytest.approx(0.6, abs=0.02)
