"""The napari plugin in a real viewer. It needs the `napari` extra and a screen: `xvfb-run pytest`."""

import os
import time

import numpy as np
import pytest
from cell_specimens import graded, sheet, stained

import uda
from uda.datasets.phantom import fluorescence_phantom, stained_phantom
from uda.export.colours import GRADES
from uda.objects.labels import read_labels

napari = pytest.importorskip("napari")
pytestmark = pytest.mark.skipif(not os.environ.get("DISPLAY"), reason="no screen")


def found_by(widget, viewer, name):
    widget()
    assert name not in viewer.layers
    for _ in range(6000):
        napari.qt.get_qapp().processEvents()
        if name in viewer.layers:
            break
        time.sleep(0.01)
    return viewer.layers[name]


def test_a_layer_is_segmented_while_the_window_runs_and_corrections_are_saved(tmp_path):
    pixels, viewer = stained_phantom(np.random.default_rng(5), 480)[0], napari.Viewer()
    viewer.add_image(pixels, name="field", scale=(2, 2))
    widget = viewer.window.add_plugin_dock_widget("uda", "Find nuclei")[1]
    widget.pixel_size.value = 0.25
    layer = found_by(widget, viewer, "field nuclei")
    assert np.array_equal(layer.data, uda.load("nuclei").predict(pixels, 0.25))
    assert layer.features.set_index("index")["area_px"].tolist() == np.bincount(layer.data.ravel())[1:].tolist()

    layer.data[layer.data == layer.data[:150, :150].max()] = 0
    shapes = viewer.add_shapes([[(-1, -1), (399, 599)]], shape_type="rectangle", face_color="transparent")
    saving = viewer.window.add_plugin_dock_widget("uda", "Save corrections")[1]
    saving.regions.value, saving.folder.value = shapes, tmp_path
    saving()
    saved = read_labels(tmp_path / "masks/field.geojson", (480, 480))
    assert np.array_equal(saved[:200, :300] > 0, layer.data[:200, :300] > 0)
    assert saved[:200, :300].min() == 0
    assert saved[240:].max() == -1

    nuclei, cells, centres = sheet(3, (440, 440))
    scored = viewer.add_image(stained(*graded(nuclei, cells, np.arange(len(centres)) % 4, "nucleus")), name="ihc")
    widget.image.value, widget.positive.value, widget.cells.value = scored, "0.2,0.4,0.6", "3"
    layer = found_by(widget, viewer, "ihc nuclei")
    assert set(layer.features["grade"]) == {0, 1, 2, 3}
    for value, grade in layer.features[["index", "grade"]].to_numpy():
        assert 255 * layer.get_color(value)[:3] == pytest.approx(GRADES[grade].colour, abs=1)
    assert (viewer.layers["ihc cells"].data > 0).sum() > 2 * (layer.data > 0).sum()
    widget.image.value, widget.positive.value, widget.cells.value, widget.classes.value = (
        viewer.layers["field"],
        "",
        "",
        "he",
    )
    viewer.layers.remove("field nuclei")
    assert set(found_by(widget, viewer, "field nuclei").features["class"]) <= {"tumour", "lymphocyte", "stromal"}

    glow = fluorescence_phantom(np.random.default_rng(0))[0]
    stack = np.uint16(150 + (glow - 150.0) * np.array([0, 0.6, 1, 0.6, 0])[:, None, None])
    widget.image.value, widget.classes.value = viewer.add_image(stack, name="stack", scale=(4, 1, 1)), ""
    layer = found_by(widget, viewer, "stack nuclei")
    assert layer.features["volume_um3"].tolist() == (np.bincount(layer.data.ravel())[1:] * 0.25**2).tolist()
    assert layer.data.any(axis=(1, 2)).tolist() == [False, True, True, True, False]
    viewer.window.screenshot(tmp_path / "window.png", flash=False)
    viewer.close()
