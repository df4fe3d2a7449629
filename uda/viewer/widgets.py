"""Two widgets: one finds the nuclei of a layer, and one saves them once they are corrected."""

from pathlib import Path

import numpy as np
from magicgui import magic_factory
from napari import Viewer
from napari.layers import Image, Labels, Shapes
from napari.qt.threading import create_worker
from napari.utils import DirectLabelColormap
from napari.utils.notifications import show_info, show_warning

import uda
from uda.io.reading import check_size
from uda.measure.scoring import COMPARTMENTS
from uda.objects.annotations.geometry import ellipse
from uda.results.corrections import write_corrections

STACKS = {"z": "Z", "time": "T"}  # what a layer's third dimension may be
PIXEL_SIZE = {"label": "µm a pixel (0: unknown)", "min": 0, "max": 8, "step": 0.001}


@magic_factory(
    call_button="Find nuclei",
    pixel_size=PIXEL_SIZE,
    model={"tooltip": "nuclei, or a run folder or model"},
    positive={"tooltip": "For IHC: the least DAB that is positive, or three for grades, as 0.2,0.4,0.6"},
    positive_in={"choices": ("auto", *COMPARTMENTS)},
    cells={"tooltip": "How far a cell may reach: 5 in µm, or 12px. Empty for none"},
    classes={"tooltip": "he, or a run of `uda train --classes`. Empty for none"},
    stack={"label": "a stack is", "choices": tuple(STACKS)},
)
def find_nuclei(
    viewer: Viewer,
    image: Image,
    model: str = "nuclei",
    pixel_size: float = 0.0,
    positive: str = "",
    positive_in: str = "auto",
    cells: str = "",
    classes: str = "",
    stack: str = "z",
) -> None:
    """The table is the new layer's features. Nuclei are coloured by class or grade."""
    name, placement = image.name, {"scale": image.scale, "translate": image.translate}

    if image.ndim > 4:
        raise uda.UserError(f"{name} has {image.ndim} dimensions. Split it, and choose the layer of the nuclear stain.")
    axes = {2: None, 3: f"{STACKS[stack]}YX", 4: "TZYX"}[image.ndim]
    # A layer's scale has no unit, but it does say how the planes' spacing compares with the pixels'.
    z_spacing = pixel_size * image.scale[-3] / image.scale[-1] if axes and len(set(image.scale)) > 1 else None

    def work() -> tuple[list[dict], list[str]]:
        result = uda.load(model).segment(
            (image.data[0] if image.multiscale else image.data) if axes else _pixels(image),
            pixel_size or None,
            axes=axes and axes + "C" * image.rgb,
            z_spacing=z_spacing or None,
            classes=classes or None,
            positive=positive or None,
            positive_in=None if positive_in == "auto" else positive_in,
            cells=cells or None,
            name=name,
        )
        table = result.table().rename(columns={"id": "index"})
        shared: dict = {"features": table}
        if "frame" in table:  # ids begin again in each frame, so a row is no label's alone
            shared = {}
        elif "positive" in table or "class" in table:
            colours = dict(zip(table["index"].tolist(), result.colours() / 255, strict=True))
            # What is drawn later has no grade.
            shared["colormap"] = DirectLabelColormap(color_dict=colours | {0: "transparent", None: "lime"})
        layers = [{"data": result.cell_labels(), "name": f"{name} cells", "opacity": 0.3}] if cells else []
        return [
            each | shared for each in (*layers, {"data": result.labels(), "name": f"{name} nuclei"})
        ], result.warnings

    def show(found: tuple[list[dict], list[str]]) -> None:
        layers, warnings = found
        for layer in layers:
            viewer.add_labels(**layer, metadata={"pixel_size": pixel_size}, **placement)
        for warning in warnings:
            show_warning(warning)

    create_worker(work, _connect={"returned": show}, _progress={"desc": "Finding nuclei"})


@magic_factory(call_button="Save", folder={"mode": "d"}, regions={"label": "corrected regions (none: all)"})
def save_corrections(
    image: Image,
    labels: Labels,
    regions: Shapes | None = None,
    folder: Path = Path("corrected"),
    overwrite: bool = False,
) -> None:
    rings = [_ring(labels, regions, index) for index in range(regions.nshapes)] if regions is not None else None
    pixel_size = labels.metadata.get("pixel_size")
    write_corrections(folder, image.name, _pixels(image), np.asarray(labels.data), rings, pixel_size, overwrite)
    show_info(f"Saved. Train with --labelled {folder}")


def _pixels(layer: Image) -> np.ndarray:
    if layer.ndim != 2:
        raise uda.UserError(f"{layer.name} is a stack. Corrections are of one plane; split it off.")
    data = layer.data[0] if layer.multiscale else layer.data
    check_size(*data.shape[:2])
    return np.asarray(data)


def _ring(labels: Labels, shapes: Shapes, index: int) -> np.ndarray:
    """As (x, y) from the image's corner, where napari counts (y, x) from the centre of its first pixel."""
    points = np.array([labels.world_to_data(shapes.data_to_world(point)) for point in shapes.data[index]])
    if shapes.shape_type[index] == "ellipse":
        points = points[0] + ellipse(0, 0, 1, 1) @ (points[[1, 3]] - points[0])
    return points[:, ::-1] + 0.5
