import functools
import hashlib
import http.server
import json
import shutil
import threading
import unicodedata

import numpy as np
import pytest
from helpers import save, three_blobs

from uda import UserError
from uda.datasets import download
from uda.datasets.checks import inventory
from uda.datasets.named import find_dataset
from uda.objects.labels import read_labels

MASK = three_blobs().astype(np.uint8)
IMAGE = MASK * 30


def test_pairing_by_name_ignores_litter(tmp_path):
    pairs = {
        "a.TIF": "a_mask.png",
        "slide.1.png": "slide.1.png",
        "slide.2.png": "slide.2.tif",
        "núcleo 7.png": unicodedata.normalize("NFD", "núcleo 7.png"),
        "b.ome.tif": "B.png",
    }
    for image, mask in pairs.items():
        save(tmp_path / "images" / image, IMAGE)
        save(tmp_path / "masks" / mask, MASK)
    for litter in (".DS_Store", "._a.png", "Thumbs.db"):
        for folder in ("images", "masks"):
            (tmp_path / folder / litter).write_bytes(b"\0")
    dataset = find_dataset(str(tmp_path))
    assert {sample.image.name: sample.mask.name for sample in dataset.samples} == pairs
    assert not inventory(dataset, read_labels).problems


def test_masks_beside_their_images_and_one_folder_an_image(tmp_path):
    save(tmp_path / "flat/a.png", IMAGE)
    save(tmp_path / "flat/a_mask.png", MASK)
    save(tmp_path / "bowl/x/images/x.png", IMAGE)
    for value in (1, 2, 3):
        save(tmp_path / f"bowl/x/masks/{value}.png", value == MASK)
    for name in ("flat", "bowl"):
        found = inventory(find_dataset(str(tmp_path / name)), read_labels)
        assert (found.problems, [len(areas) for areas in found.areas]) == ([], [3])


def test_cellposes_folders(tmp_path, cli):
    pairs = {"0_img.tif": "0_masks.tif", "a.tif": "a_cp_masks.png", "b.tif": "b_masks.tif", "c.tif": "c_seg.npy"}
    for name in [*pairs, *list(pairs.values())[:3], "b_flows.tif"]:
        save(tmp_path / name, MASK)
    for name in ("b_seg.npy", "c_seg.npy"):
        np.save(tmp_path / name, {"masks": MASK})
    dataset = find_dataset(str(tmp_path))
    assert {sample.image.name: sample.mask.name for sample in dataset.samples} == pairs
    (problem,) = inventory(dataset, read_labels).problems
    assert "c_seg.npy" in problem
    assert "--save_png" in problem


def test_masks_mirror_the_folders_of_their_images_and_images_beside_them_are_named(tmp_path, capsys):
    for name in ("p1/a.png", "p2/a.png", "b.png"):
        save(tmp_path / "images" / name, IMAGE)
        save(tmp_path / "masks" / name, MASK)
    save(tmp_path / "figures/stray.png", IMAGE)
    dataset = find_dataset(str(tmp_path))
    assert {s.name: s.mask for s in dataset.samples} == {n: tmp_path / f"masks/{n}.png" for n in ("b", "p1/a", "p2/a")}
    assert not dataset.problems
    assert "stray.png" in capsys.readouterr().out


def test_all_faults_are_named_in_one_message_before_training(tmp_path, cli, tiny):
    source = tmp_path / "source"
    for name in ("lonely", "twice", "small", "cut"):
        save(source / f"images/{name}.png", IMAGE)
    for name, mask in (("twice.png", MASK), ("twice.tif", MASK), ("small.png", MASK[:30]), ("cut.png", MASK)):
        save(source / "masks" / name, mask)
    (source / "images/cut.png").write_bytes((source / "images/cut.png").read_bytes()[:60])
    printed = cli("train", "--config", tiny, "--source", source, "--output", tmp_path / "run", status=1)
    for expected in ("lonely.png has no mask", "twice.png has several masks", "small.png is 48×30", "cut.png: cannot"):
        assert expected in printed
    assert not (tmp_path / "run").exists()


def test_data_check_describes_and_draws(tmp_path, cli, tiny_data):
    printed = cli("data", "check", tiny_data / "source", "--sheet", tmp_path / "sheet.png")
    assert all(text in printed for text in ("2 paired", "uint16", "96×96", "Objects: ", "No problems"))
    assert (tmp_path / "sheet.png").exists()
    assert "no masks" in cli("data", "check", tiny_data / "target", "--sheet", tmp_path / "sheet.png")


def test_kumar_in_its_owners_layout(tmp_path):
    for name in ("TCGA-18-5592-01Z-00-DX1", "TCGA-B0-5710-01Z-00-DX1"):
        save(tmp_path / f"kumar/Tissue Images/{name}.tif", IMAGE)
        (tmp_path / "kumar/Annotations").mkdir(exist_ok=True)
        (tmp_path / f"kumar/Annotations/{name}.xml").write_text("<Annotations/>")
    (sample,) = find_dataset("kumar:test", tmp_path).samples
    assert (sample.mask.name, sample.group) == ("TCGA-B0-5710-01Z-00-DX1.xml", "test_same")


def test_polyps_in_pranets_layout(tmp_path):
    for folder in ("TrainDataset/image", "TrainDataset/mask", "TestDataset/Kvasir/images", "TestDataset/Kvasir/masks"):
        save(tmp_path / "polyp" / folder / "1.png", MASK)
    assert find_dataset("polyp:train", tmp_path).samples[0].mask.parent.name == "mask"
    assert [sample.name for sample in find_dataset("polyp:test", tmp_path).samples] == ["Kvasir/1"]


@pytest.mark.parametrize(
    ("spec", "images"),
    [
        ("tnbc:train", 40),
        ("tnbc:test", 10),
        ("kumar:train", 16),
        ("kumar:test", 14),
        ("polyp:train", 1450),
        ("polyp:test", 602),
    ],
)
def test_real_splits(real_data, spec, images):
    dataset = find_dataset(spec, real_data)
    assert (len(dataset.samples), dataset.problems) == (images, [])


@pytest.mark.parametrize(("spec", "nuclei"), [("bbbc039:train", 11_999), ("tnbc:all", 4056), ("kumar:all", 16_958)])
def test_real_object_counts(real_data, spec, nuclei):
    assert len(inventory(find_dataset(spec, real_data), read_labels).diameters) == nuclei


def test_download_is_all_or_nothing(tmp_path, monkeypatch):
    save(tmp_path / "packed/TNBC/Slide_01/01_1.png", IMAGE)
    save(tmp_path / "packed/TNBC/GT_01/01_1.png", MASK)
    shutil.make_archive(tmp_path / "whole", "zip", tmp_path / "packed")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "whole.zip").read_bytes()[:-40])
    shutil.copy(tmp_path / "whole.zip", tmp_path / "swapped.zip")
    sums = {name: hashlib.md5((tmp_path / name).read_bytes()).hexdigest() for name in ("whole.zip", "cut.zip")}
    files = [{"key": name, "checksum": f"md5:{value}"} for name, value in (sums | {"swapped.zip": "0"}).items()]
    (tmp_path / "record").write_text(json.dumps({"files": files}))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def fetch(name):
            site = f"http://127.0.0.1:{server.server_port}"
            url = f"{site}/{name}"
            monkeypatch.setitem(download.ORIGINS, "tnbc", download.Origin("Terms.", (url,), checksums=f"{site}/record"))
            download.download_dataset("tnbc", tmp_path / "root")

        for broken in ("cut.zip", "absent.zip", "swapped.zip"):
            with pytest.raises(UserError, match="Nothing was kept"):
                fetch(broken)
            assert not list((tmp_path / "root").iterdir())
        fetch("whole.zip")
        server.shutdown()
    assert find_dataset("tnbc:train", tmp_path / "root").samples[0].mask.exists()


def test_download_gives_directions_where_there_is_no_link(cli):
    assert "CC BY-NC-SA" in cli("data", "download", "kumar", status=1)


def test_a_part_of_a_joined_dataset_can_be_repeated(tmp_path):
    save(tmp_path / "own/a.png", IMAGE)
    samples = find_dataset("skimage*2+own*3", tmp_path, with_masks=False).samples
    assert [sample.image.stem for sample in samples].count("a") == 3
    assert len(samples) == 5
