"""A results folder has one writer, and no command about one input changes another's rows."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import save
from label_writers import box, feature, text

import uda
from uda.datasets.phantom import stained_phantom
from uda.measure.tally import Tally
from uda.results.folder import OutputFolder, confined


def field(seed):
    return stained_phantom(np.random.default_rng(seed), 96)[0]


@pytest.fixture
def predict(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["in/a.png", "in/b.png", "cases/p/HE.png", "cases/q/HE.png"]):
        save(Path(name), field(seed))
    return lambda source, *more, formats="summary", output="out", status=0: cli(
        "predict", "nuclei", source, "--output", output, "--format", formats, *more, status=status
    )


def lines():
    return Path("out/summary.csv").read_text("utf-8").splitlines()


def outputs(folder="out"):
    files = [path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file()]
    return {path: Path(folder, path).read_bytes() for path in files if path.parts[0] != ".uda"}


def test_other_options_for_one_image_leave_the_others_row_and_are_pointed_out(predict):
    assert "other options" not in predict("in")
    before = lines()
    printed = predict("in/b.png", "--stain", "he")
    assert lines()[:2] == before[:2]
    assert lines()[2].endswith(f"in uda {uda.__version__} --stain he")
    assert "other options than the rest:\n  - b.png: nuclei (" in printed
    assert "other options than the rest" in Path("out/summary.html").read_text("utf-8")


def test_a_refused_namesake_or_a_failed_rerun_changes_no_row(predict):
    predict("cases/p")
    before = outputs()
    assert "another image" in predict("cases/q", status=1)
    assert "needs one region file" in predict("cases/p", "--region", "in", status=1)
    assert outputs() == before


def test_one_of_two_namesakes_is_mended_alone_under_its_name(predict):
    predict("cases", formats="summary,csv")
    before, files = lines(), outputs().keys()
    predict("cases/q/HE.png", "--stain", "he")
    assert (lines()[:2], len(lines()), outputs().keys()) == (before[:2], 3, files)
    assert lines()[2].startswith("q/HE.png,")
    assert lines()[2].endswith("--stain he")


def test_an_archived_slide_keeps_its_row_and_a_deleted_failure_does_not(predict):
    text(Path("in/torn.png"), "torn")
    predict("in", status=1)
    before = pd.read_csv("out/summary.csv")
    shutil.rmtree("in")
    predict("cases/p")
    after = pd.read_csv("out/summary.csv")
    assert after["image"].tolist() == ["HE.png", "a.png", "b.png"]
    assert after["nuclei"][1:].tolist() == before["nuclei"][:2].tolist()


def test_an_overlay_that_is_asked_for_later_changes_no_row(predict):
    region = ("--region", text(Path("left.geojson"), feature(box(0, 0, 60, 96), "annotation")))
    predict("in", *region)
    before = lines()
    assert "--region left.geojson" in predict("in", formats="overlay", status=1)
    predict("in/a.png", *region, formats="overlay")
    assert lines() == before
    assert Path("out/overlays/a.png").exists()


def test_a_new_release_makes_results_again_and_keeps_the_old_until_then(predict, monkeypatch):
    predict("in", formats="summary,csv")
    before, nuclei = lines(), Path("out/a.csv").read_bytes()
    assert "done before" in predict("in/b.png")
    monkeypatch.setattr(uda, "__version__", "99.0")
    assert "done before" not in predict("in/b.png")
    assert (lines()[:2], Path("out/a.csv").read_bytes()) == (before[:2], nuclei)
    assert lines()[2].endswith("in uda 99.0")


def test_the_table_has_the_columns_of_all_its_rows(predict, monkeypatch):
    rows = Tally.rows
    monkeypatch.setattr(Tally, "rows", lambda tally: [row | {"remark": "=1"} for row in rows(tally)])
    predict("in/a.png", "--stain", "he")
    predict("in/b.png", "--positive", 0.3)
    assert lines()[0].endswith(
        ",nuclei_per_mm2,positive,percent_positive,hotspot_percent_positive,stain,diameter_px,remark,warning,options"
    )
    assert re.search(r",,,,he,[\d.]+,'=1,", lines()[1])


def test_threads_that_predict_or_save_into_one_folder_give_a_lone_runs_results(predict):
    model, images = uda.load("nuclei"), [Path("in/a.png"), Path("in/b.png"), Path("cases/p/HE.png")]
    uda.predict("nuclei", images, "alone", "summary,csv")
    results = [model.segment(image) for image in images]
    with ThreadPoolExecutor(5) as pool:
        jobs = [pool.submit(uda.predict, "nuclei", "in", "out", "summary,csv") for _ in range(2)]
        jobs += [pool.submit(result.save, "out", "summary,csv") for result in results]
    assert [job.exception() for job in jobs] == [None] * 5
    assert outputs() == outputs("alone")


def test_a_second_process_waits_and_prints_in_a_windows_code_page(predict):
    Path("in/a.png").rename("in/TGFβ.png")
    command = [sys.executable, "-m", "uda", "predict", "nuclei", "in", "--output", "out"]
    with OutputFolder(Path("out"), ["labels"], "", False).writing(["labels"]):
        second = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
        assert b"Waiting" in second.stdout.readline()
        assert not outputs()
    assert rb"TGF\u03b2: " in second.communicate(timeout=120)[0]
    assert (second.returncode, len(outputs())) == (0, 2)


def test_help_prints_in_a_code_page_that_lacks_its_letters():
    command = [sys.executable, "-m", "uda", "predict", "--help"]
    assert b"m a pixel" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp932"})


def open_in_excel(patch, file):
    """Windows lets no one rename, replace or delete it."""

    def guarded(function):
        def call(*paths, **options):
            if file in paths:
                raise PermissionError(13, "The file is being used by another process")
            return function(*paths, **options)

        return call

    for name in ("replace", "rename", "unlink"):
        patch.setattr(Path, name, guarded(getattr(Path, name)))


def test_an_inputs_csv_that_is_open_in_excel_costs_none_of_its_outputs(predict, monkeypatch):
    formats = "labels,geojson,csv,summary"
    predict("in/a.png", formats=formats)
    before = outputs()
    with monkeypatch.context() as patch:
        open_in_excel(patch, Path("out/a.csv"))
        printed = predict("in/a.png", "--views", 2, formats=formats, status=1)
    assert (printed.count("Excel"), f"Cannot write {Path('out/a.csv')}" in printed) == (1, True)
    assert outputs() == before
    assert "done before" in predict("in/a.png", formats=formats)


def test_a_summary_that_is_open_in_excel_stops_no_input(predict, monkeypatch):
    predict("cases/p")
    before = outputs()
    with monkeypatch.context() as patch:
        open_in_excel(patch, Path("out/summary.csv"))
        assert predict("in", formats="labels", status=1).count("Excel") == 1
    assert before.items() < outputs().items()
    assert predict("in", formats="labels").count("done before") == 2
    assert len(lines()) == 4


@pytest.mark.parametrize("name", ["../x", "..\\..\\x", "/x", "./../.x"])
def test_a_saved_result_stays_in_its_folder(tmp_path, name):
    folder = tmp_path / "deep/er/out"
    uda.load("nuclei").segment(field(0), name=name).save(folder, "labels,summary")
    assert all(folder in path.parents for path in tmp_path.rglob("*") if path.is_file())
    assert (folder / "x.tif").exists()


def test_a_name_keeps_its_subfolders_but_names_no_drive():
    assert [confined(name) for name in ("p/12:30", "../C:/x", "..")] == ["p/12:30", "C_/x", "image"]
