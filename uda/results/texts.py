"""Nuclei as GeoJSON, COCO and CSV, written while the later tiles are still being segmented."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from uda.io.atomic import atomic_path
from uda.io.nuclei import Nuclei
from uda.io.runs import Runs
from uda.io.tables import NUMBER, as_cell
from uda.results.measurements import measure

FEATURE = (
    b'\n{"type":"Feature","geometry":{"type":"Polygon","coordinates":[%b]},"properties":{"objectType":"detection",'
    b'"classification":{"name":"Nucleus","color":[0,230,60]},"measurements":{"Label":%d,"Score":%.4g}}}'
)
ANNOTATION = (
    b'\n{"id":%d,"image_id":1,"category_id":1,"segmentation":[%b],"bbox":%b,"area":%d,"iscrowd":0,"score":%.4g}'
)


@dataclass(frozen=True)
class TextFormat:
    head: bytes
    entries: Callable[[Nuclei, range], bytes]  # of one tile's nuclei, given their ids
    between: bytes = b""
    tail: bytes = b""


def write_texts(formats: Mapping[Path, TextFormat], tiles: Iterable[Nuclei]) -> None:
    with ExitStack() as stack:
        files = [stack.enter_context(stack.enter_context(atomic_path(path)).open("wb")) for path in formats]
        outputs, ids = list(zip(files, formats.values(), strict=True)), range(1, 1)
        for file, text in outputs:
            file.write(text.head)
        for nuclei in tiles:
            ids = range(ids.stop, ids.stop + len(nuclei))
            for file, text in outputs:
                file.writelines([text.between if ids.start > 1 else b"", text.entries(nuclei, ids)])
        for file, text in outputs:
            file.write(text.tail)


def _json(numbers: np.ndarray) -> bytes:
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)


def geojson() -> TextFormat:
    """A FeatureCollection that QuPath imports as detections, in full-resolution pixels."""

    def features(nuclei: Nuclei, ids: range) -> bytes:
        rings = map(_json, nuclei.outlines.rings())
        return b",".join([FEATURE % entry for entry in zip(rings, ids, nuclei.score.tolist(), strict=True)])

    return TextFormat(b'{"type":"FeatureCollection","features":[', features, b",", b"\n]}\n")


def coco(file_name: str, shape: tuple[int, int]) -> TextFormat:
    def annotations(nuclei: Nuclei, ids: range) -> bytes:
        outlines = nuclei.outlines
        low, high = (extreme.reduceat(outlines.corners, outlines.ends[:-1]) for extreme in (np.minimum, np.maximum))
        rings, boxes = (_json(ring[:-1].ravel()) for ring in outlines.rings()), map(_json, np.c_[low, high - low])
        entries = zip(ids, rings, boxes, nuclei.area.tolist(), nuclei.score.tolist(), strict=True)
        return b",".join([ANNOTATION % entry for entry in entries])

    head = {
        "info": {"description": "Model-labelled by uda"},
        "images": [{"id": 1, "file_name": file_name, "height": shape[0], "width": shape[1]}],
        "categories": [{"id": 1, "name": "nucleus"}],
    }
    return TextFormat(orjson.dumps(head)[:-1] + b',"annotations":[', annotations, b",", b"\n]}\n")


def csv(image: str, pixel_size: float | None, stains: Sequence[str]) -> TextFormat:
    none = Nuclei(Runs.joined([]), np.empty(0), dict.fromkeys(stains, np.empty(0)))
    names = list(measure(none, pixel_size))
    row = ",".join([as_cell(image).replace("%", "%%"), "%d", *[NUMBER] * len(names)]) + "\n"

    def rows(nuclei: Nuclei, ids: range) -> bytes:
        table = np.column_stack([ids, *measure(nuclei, pixel_size).values()]).round(4)
        return (row * len(nuclei) % tuple(table.ravel().tolist())).encode()

    return TextFormat((",".join(["image", "id", *names]) + "\n").encode(), rows)
