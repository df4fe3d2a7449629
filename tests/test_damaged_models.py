"""A model file whose weights were damaged is refused, and never predicts wrongly in silence."""

import pytest

import uda
from uda.trained.model_file import build_model, read_model, save_model
from uda.trained.predictors import export_onnx


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, (cfg, weights) = tmp_path_factory.mktemp("model"), read_model("nuclei")
    save_model(folder / "model.safetensors", build_model(cfg, "cpu", weights), cfg)
    export_onnx(folder / "model.safetensors", folder / "model.onnx")
    return folder


@pytest.mark.parametrize("name", ["model.onnx", "model.safetensors"])
def test_a_few_kb_of_zeros_anywhere_are_refused(saved, tmp_path, name):
    content, causes = (saved / name).read_bytes(), []
    assert uda.load(saved / name, device="cpu").card.task == "instance"
    for tenth in range(11):
        start = (len(content) - 4096) * tenth // 10
        (tmp_path / name).write_bytes(content[:start] + bytes(4096) + content[start + 4096 :])
        with pytest.raises(uda.UserError, match=name) as refusal:
            uda.load(tmp_path / name, device="cpu")
        causes.append(str(refusal.value))
    assert any("checksum" in cause for cause in causes)
