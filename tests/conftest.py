import os
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # test workers share the cores

import pytest
import yaml
from filelock import FileLock

import uda
from uda.cli import main
from uda.datasets.phantom import write_phantom

# Every part of CyC-PDAM and a teacher, at a size that takes a second or two.
TINY = {
    "_BASE_": "pdam/demo",
    "INPUT": {"SIZE": 64},
    "SYNTHESIS": {"PATCHES": 6, "SIZE": 64, "CYCLEGAN": {"SIZE": 32, "WIDTH": 4, "BLOCKS": 1, "STEPS": 10}},
    "TEACHER": {"ROUNDS": 2, "START": 0.3, "VIEWS": 1},
    # On the CPU, since a GPU never gives the same weights twice.
    "MODEL": {"DEVICE": "cpu", "ENCODER": {"NAME": "test_resnet"}, "ROI_HEADS": {"BATCH_SIZE_PER_IMAGE": 8}},
    "SOLVER": {"MAX_ITER": 10, "SOURCE_IMAGES": 1, "TARGET_IMAGES": 1, "AVERAGE_OVER": 0.5},
}


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("UDA_DATA"):
        pytest.skip("set UDA_DATA to the folder of real data")
    return Path(os.environ["UDA_DATA"])


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, checks its exit status and returns what it printed."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert exit.value.code == status, printed
        return printed

    return run


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    write_phantom(folder, count=2, size=96)
    data = {role.upper(): str(folder / role) for role in ("source", "target", "test")}
    (folder / "tiny.yaml").write_text(yaml.safe_dump(TINY | {"DATA": data}))
    return folder


@pytest.fixture(scope="session")
def tiny(tiny_data):
    return tiny_data / "tiny.yaml"


def _shared_run(tmp_path_factory, name, roles, settings):
    """A run on the phantom that really finds nuclei. All test workers share it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / name
    settings |= {
        "INPUT": {"SIZE": 96, "AUGMENTATION": 0.3},
        "SYNTHESIS.RENDERER": {"DIAMETERS": [16, 21], "COVERAGE": [0.1, 0.25], "TEXTURE": 0.3},
        "TEACHER": {"ROUNDS": 2, "START": 0.6},
    }
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "run/report.html").exists():
            write_phantom(folder, count=8)
            data = {role: folder / role for role in roles}
            uda.train(folder / "run", resume=True, init="none", target_pixel_size=0.25, settings=settings, **data)
    return folder / "run"


@pytest.fixture(scope="session")
def dense(tmp_path_factory):
    return _shared_run(tmp_path_factory, "dense", ("target", "test"), {"SOLVER.MAX_ITER": 500})


@pytest.fixture(scope="session")
def mask_rcnn(tmp_path_factory):
    settings = {
        "MODEL.ENCODER": {"NAME": "resnet10t", "PRETRAINED": False},
        "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 32,
        "SOLVER": {"MAX_ITER": 450, "BASE_LR": 2e-3, "SOURCE_IMAGES": 2, "TARGET_IMAGES": 1},
        "TEST.VIEWS": 1,
    }
    return _shared_run(tmp_path_factory, "mask_rcnn", ("source", "target", "test"), settings)


@pytest.fixture(scope="session", params=["dense", "mask_rcnn"])
def trained(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def nuclei():
    return uda.load("nuclei")
