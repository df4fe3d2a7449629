"""`uda export`: a dense model as a bioimage.io package."""

import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import uda
from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.datasets.phantom import fluorescence_phantom, stained_phantom
from uda.errors import UserError
from uda.export.portable_graph import IMAGE, MAPS, portable
from uda.imaging.stains import FLUORESCENCE
from uda.io.atomic import write_bytes
from uda.segment import decoding
from uda.segment.card import ONNX_FILE, SHIPPED_FOLDER, ModelCard
from uda.segment.dense import GRID
from uda.segment.onnx_file import OnnxModel
from uda.segment.scale import USUAL_DIAMETER

SPEC_VERSION, TEST_SIDE = "0.5.5", 256
CARD, TEST_INPUT, TEST_OUTPUT = "README.md", "test_input.npy", "test_output.npy"
DARKEST, BRIGHTEST = 1.0, 99.9  # percentiles of fluorescence
LIGHTING = {
    "balanced": "The graph divides each channel by its 99.5th percentile, so show it some glass or pale tissue.",
    "stored": "Its colours are taken as they are.",
    "glowing": "Give the nuclear channel three times over. The package's preprocessing stretches it from percentile "
    f"{DARKEST:g} to {BRIGHTEST:g}, and turns it dark on white.",
}


def export_package(path: Path, output: Path, overwrite: bool = False) -> None:
    if output.suffix.lower() != ".zip":
        raise UserError(f"--output is {output}, but must be a .zip file.")
    if output.exists() and not overwrite:
        raise UserError(f"{output} exists. Choose another --output, or replace it with --overwrite.")
    if path.suffix.lower() != ".onnx" and path.exists():
        raise UserError(f"{path} cannot be exported. Give a dense model's run folder, or its {ONNX_FILE}.")
    stored = OnnxModel(path)
    card, glows = stored.card, stored.card.modality.endswith(FLUORESCENCE)
    lighting = "glowing" if glows else "balanced" if card.is_balanced else "stored"
    graph = portable(stored.content, is_balanced=lighting == "balanced")
    image, shown = _test_image(glows, card.invert_fluorescence)
    files = {
        ONNX_FILE: graph.SerializeToString(),
        CARD: _card(card, lighting, is_shipped=path.parent == SHIPPED_FOLDER).encode(),
        TEST_INPUT: _npy(image),
    }
    files[TEST_OUTPUT] = _npy(_run(files[ONNX_FILE], shown))
    sources = {name: {"source": name, "sha256": hashlib.sha256(content).hexdigest()} for name, content in files.items()}
    description = _description(card, glows, sources, graph.opset_import[0].version)
    with zipfile.ZipFile(package := io.BytesIO(), "w") as archive:
        for name, content in (files | {"rdf.yaml": yaml.safe_dump(description, sort_keys=False).encode()}).items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    write_bytes(output, package.getvalue())


def _test_image(glows: bool, is_inverted: bool) -> tuple[np.ndarray, np.ndarray]:
    """A drawn one, before and after preprocessing."""
    rng = np.random.default_rng(0)
    if not glows:
        return (image := stained_phantom(rng, TEST_SIDE)[0][None]), image
    image = np.repeat(fluorescence_phantom(rng, TEST_SIDE)[0][None, ..., None], 3, axis=3).astype(np.float32)
    low, high = np.percentile(image, (DARKEST, BRIGHTEST)).astype(np.float32)
    steps = _shading(is_inverted)
    return image, (
        ((image - low) / (high - low + np.float32(1e-6))).clip(0, 1) * steps["gain"] + steps["offset"]
    ).astype(np.uint8)


def _shading(is_inverted: bool) -> dict[str, float]:
    """The half makes the cast to bytes round."""
    return {"gain": -255.0, "offset": 255.5} if is_inverted else {"gain": 255.0, "offset": 0.5}


def _run(graph: bytes, image: np.ndarray) -> np.ndarray:
    import onnxruntime

    return onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"]).run([MAPS], {IMAGE: image})[0]


def _npy(array: np.ndarray) -> bytes:
    np.save(content := io.BytesIO(), array, allow_pickle=False)
    return content.getvalue()


def _card(card: ModelCard, lighting: str, is_shipped: bool) -> str:
    credit = (SHIPPED_FOLDER / CARD).read_text("utf-8").partition("## The `nuclei` model")[2].partition("\n## ")[0]
    heading = "What it learnt from" if is_shipped else "The model that uda adapts, unless it is told to start from none"
    return (Path(__file__).with_name("card.md").read_text("utf-8")).format(
        version=uda.__version__,
        images="fluorescence" if lighting == "glowing" else "brightfield images",
        lighting=LIGHTING[lighting],
        diameter=card.diameter or USUAL_DIAMETER,
        pixel_size=_pixel_size(card),
        mask_threshold=card.mask_threshold,
        score_threshold=card.score_threshold,
        provenance=f"\n## {heading}\n{credit}",
    )


def _pixel_size(card: ModelCard) -> float:
    return card.pixel_size / card.zoom or PIXEL_SIZE_AT_40X


def _description(card: ModelCard, glows: bool, sources: dict[str, dict[str, str]], opset: int) -> dict[str, Any]:
    space, batch = {"type": "space", "unit": "micrometer", "scale": _pixel_size(card)}, {"type": "batch"}
    stretching = [
        {
            "id": "scale_range",
            "kwargs": {"axes": ["y", "x", "channel"], "min_percentile": DARKEST, "max_percentile": BRIGHTEST},
        },
        {"id": "clip", "kwargs": {"min": 0.0, "max": 1.0}},
        {"id": "scale_linear", "kwargs": _shading(card.invert_fluorescence)},
    ]
    image = {
        "id": IMAGE,
        "axes": [
            batch,
            # Any size works. Tiles that start on this grid have the whole image's maps.
            *({"id": axis, **space, "size": {"min": 4 * GRID, "step": GRID}} for axis in "yx"),
            {"type": "channel", "channel_names": ["red", "green", "blue"]},
        ],
        "data": {"type": "float32" if glows else "uint8"},
        "test_tensor": sources[TEST_INPUT],
        "preprocessing": [*stretching * glows, {"id": "ensure_dtype", "kwargs": {"dtype": "uint8"}}],
    }
    maps = {
        "id": MAPS,
        "axes": [
            batch,
            {"type": "channel", "channel_names": list(decoding.MAPS)},
            *({"id": axis, **space, "size": {"tensor_id": IMAGE, "axis_id": axis}, "halo": GRID} for axis in "yx"),
        ],
        "data": {"type": "float32"},
        "test_tensor": sources[TEST_OUTPUT],
    }
    return {
        "type": "model",
        "format_version": SPEC_VERSION,
        "name": "Nuclei by uda",
        "description": "For each pixel: whether it lies in a nucleus, how central it is, and the way to the centre.",
        "license": "Apache-2.0",
        "tags": ["instance-segmentation", "nuclei", "2d", "unet"],
        "documentation": CARD,
        "inputs": [image],
        "outputs": [maps],
        "weights": {"onnx": sources[ONNX_FILE] | {"opset_version": opset}},
    }
