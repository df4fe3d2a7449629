"""Plates with a file for each channel, their table by well, and AnnData."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cell_specimens import glowing, sheet
from helpers import save

import uda
from uda.results.patterns import Pattern
from uda.results.plates import place_of

PATTERN = "{well}_s{site}_w{channel}"
EXPOSURES = {"A01": 1, "B12": 0.5}


@pytest.fixture
def plate(tmp_path, monkeypatch):
    """The sites of a well have 9 and 6 nuclei, and the second is twice as bright in channel 2."""
    monkeypatch.chdir(tmp_path)
    for site, width in ((1, 132), (2, 88)):
        nuclei, cells, _ = sheet(site, (132, width), reach=18)
        for well, exposure in EXPOSURES.items():
            planes = exposure * glowing(2000 * (nuclei > 0), 300 * site * (cells > 0), 0 * cells)
            for channel, plane in enumerate(np.uint16(planes.round()), 1):
                save(Path(f"plate/{well}_s{site}_w{channel}.TIF"), plane)
            save(Path(f"masks/{well}_s{site}_w1_cp_masks.png"), nuclei)
    return ("measure", "plate", "--labels", "masks", "--output", "out", "--pattern", PATTERN, "--channel", 1)


def test_a_plate_gives_a_table_by_well_in_stored_units(plate, cli):
    cli(*plate)
    summary, wells = pd.read_csv("out/summary.csv"), pd.read_csv("out/wells.csv").set_index("well")
    assert summary.iloc[:2, :3].to_numpy().tolist() == [["A01_s1", "A01", 1], ["A01_s2", "A01", 2]]
    assert wells[["images", "nuclei"]].to_numpy().tolist() == [[2, 15]] * 2
    assert wells["mean_2"].tolist() == pytest.approx([520, 260], abs=2)
    assert wells.loc["B12", "mean_intensity"] == pytest.approx(wells.loc["A01", "mean_intensity"] / 2, abs=0.1)
    rows = pd.concat(map(pd.read_csv, Path("out").glob("*_s?.csv"))).groupby("well")
    assert wells["mean_area_px"].tolist() == pytest.approx(rows["area_px"].mean())
    assert "<title>B12: 260</title>" in Path("out/summary.html").read_text()

    save(Path("plate/A01_s1_w3.TIF"), np.full((132, 132), 7, np.uint16))
    Path("plate/B12_s2_w1.TIF").rename("plate/overview.tif")
    printed = cli(*plate, "--overwrite", status=1)
    assert printed.count("done before") == 2
    assert "no file for channel 1" in printed
    assert "overview.tif: its name does not fit" in printed
    assert set(pd.read_csv("out/A01_s1.csv")["mean_3"]) == {7}


def test_the_model_takes_a_plate_alike_by_command_and_from_python(plate, cli):
    options = ("--pattern", PATTERN, "--channel", 1, "--diameter", 20, "--format", "csv,summary")
    cli("predict", "nuclei", "plate", "--output", "out", *options)
    result = uda.load("nuclei").segment("plate/B12_s1_w2.TIF", pattern=PATTERN, channel=1, diameter=20)
    result.save("api", "csv")
    assert Path("api/B12_s1.csv").read_bytes() == Path("out/B12_s1.csv").read_bytes()
    assert result.summary()[["well", "nuclei"]].to_numpy().tolist() == [["B12", 9]]
    bright, dim = pd.read_csv("out/wells.csv")["mean_intensity"]
    assert dim == pytest.approx(bright / 2, rel=0.02)


def test_one_anndata_holds_the_batch_and_is_kept_current(plate, cli):
    anndata = pytest.importorskip("anndata")
    cli(*plate, "--format", "h5ad,csv", "--cells", 3, "--pixel-size", 0.5)
    data, table = anndata.read_h5ad("out/cells.h5ad"), pd.read_csv("out/B12_s2.csv")
    assert (data.shape, data.var_names.tolist(), data.obs_names.is_unique) == ((30, 3), ["1", "2", "3"], True)
    part = data[data.obs["sample"] == "B12_s2"]
    assert pytest.approx(table.filter(like="cell_mean_").to_numpy(), abs=1e-2) == part.X
    assert part.layers["nucleus"] == pytest.approx(table.filter(regex="^mean_").to_numpy(), abs=1e-2)
    assert part.obsm["spatial"] == pytest.approx(table[["x_um", "y_um"]].to_numpy(), abs=1e-3)
    assert part.obs[["well", "area_px"]].to_numpy().tolist() == table[["well", "area_px"]].to_numpy().tolist()

    cli("measure", *Path("plate").glob("A01_s1*"), *plate[2:], "--min-area", "9000px", "--format", "csv")
    assert anndata.read_h5ad("out/cells.h5ad").shape == (21, 3)
    Path("out/cells.h5ad").write_text("clustered")
    assert "has been edited" in cli(*plate, "--format", "h5ad", status=1)


@pytest.mark.parametrize(
    ("pattern", "files", "stem", "fields"),
    [
        (
            "{}_{well}_s{site:d}_w{channel:.1}{}.tif",
            ["x_A01_s01_w1F3A.tif", "x_A01_s01_w2B07.tif"],
            "A01_s01",
            "A01 01",
        ),
        ("{well}f{site}p01-ch{channel}sk1", ["r01c02f03p01-ch1sk1.tiff"], "r01c02f03p01sk1", "r01c02 03"),
        ("{channel}/{well}", ["p/DAPI/B2.ome.tif", "p/GFP/B2.ome.tif"], "B2", "B2"),
        ("{plate}-{well}", ["P 1-C07.png"], "P 1-C07", "P 1 C07"),
    ],
)
def test_names_as_microscopes_write_them(pattern, files, stem, fields):
    (found,) = Pattern(pattern).gather(list(map(Path, files)))
    assert (found.stem, " ".join(dict(found.parts.fields).values()), found.fault) == (stem, fields, "")


@pytest.mark.parametrize("pattern", ["{well", "plate", "{well:nonsense}", "{image}_{well}", "{a.b}"])
def test_a_faulty_pattern_is_refused(pattern):
    with pytest.raises(uda.UserError, match="--pattern"):
        Pattern(pattern)


def test_wells_have_their_places():
    assert list(map(place_of, ["A01", "h12", "AF48", "r02c03", "control", "A0"])) == [
        *((0, 0), (7, 11), (31, 47), (1, 2)),
        *(None, None),
    ]
