"""Nuclei as GeoJSON, COCO, CSV and Parquet, written while the later tiles are still being segmented."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import orjson

from uda.io.atomic import atomic_path
from uda.io.tables import NUMBER, as_cell
from uda.measure.rows import Rows

Writing = AbstractContextManager[Callable[[Rows], object]]  # gives what takes each tile's rows

FEATURE = (
    b'\n{"type":"Feature","geometry":{"type":"Polygon","coordinates":[%b]},"properties":{"objectType":"detection",'
    b'"classification":%b,"measurements":%b}}'
)
CLASSES = {
    None: b'{"name":"Nucleus","color":[0,230,60]}',
    False: b'{"name":"Negative","color":[112,112,225]}',
    True: b'{"name":"Positive","color":[250,62,62]}',
}
ROW_GROUP = 2**17
ANNOTATION = (
    b'\n{"id":%d,"image_id":1,"category_id":1,"segmentation":[%b],"bbox":%b,"area":%d,"iscrowd":0,"score":%.4g}'
)


@contextmanager
def _text(
    path: Path, head: bytes, entries: Callable[[Rows], bytes], between: bytes = b"", tail: bytes = b""
) -> Iterator[Callable[[Rows], object]]:
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(head)
        yield lambda rows: file.writelines([between if rows.first_id > 1 else b"", entries(rows)])
        file.write(tail)


def _json(numbers: np.ndarray) -> bytes:
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)


def geojson(path: Path, empty: Rows) -> Writing:
    """A FeatureCollection that QuPath imports as detections, in full-resolution pixels."""
    names = [name for name in empty.numbers if name not in ("x_px", "y_px", "x_um", "y_um", "score")]
    keys = ["Label", "Score", *names]

    def features(rows: Rows) -> bytes:
        columns = [
            rows.ids.tolist(),
            *(rows.numbers[name].astype(float).round(4).tolist() for name in ("score", *names)),
        ]
        measurements = [orjson.dumps(dict(zip(keys, row, strict=True))) for row in zip(*columns, strict=True)]
        classes = map(CLASSES.get, [None] * len(measurements) if rows.positive is None else rows.positive.tolist())
        entries = zip(map(_json, rows.nuclei.outlines.rings()), classes, measurements, strict=True)
        return b",".join([FEATURE % entry for entry in entries])

    return _text(path, b'{"type":"FeatureCollection","features":[', features, b",", b"\n]}\n")


def coco(path: Path, file_name: str, shape: tuple[int, int]) -> Writing:
    def annotations(rows: Rows) -> bytes:
        nuclei, outlines = rows.nuclei, rows.nuclei.outlines
        low, high = (extreme.reduceat(outlines.corners, outlines.ends[:-1]) for extreme in (np.minimum, np.maximum))
        rings, boxes = (_json(ring[:-1].ravel()) for ring in outlines.rings()), map(_json, np.c_[low, high - low])
        entries = zip(rows.ids.tolist(), rings, boxes, nuclei.area.tolist(), nuclei.score.tolist(), strict=True)
        return b",".join([ANNOTATION % entry for entry in entries])

    head = {
        "info": {"description": "Model-labelled by uda"},
        "images": [{"id": 1, "file_name": file_name, "height": shape[0], "width": shape[1]}],
        "categories": [{"id": 1, "name": "nucleus"}],
    }
    return _text(path, orjson.dumps(head)[:-1] + b',"annotations":[', annotations, b",", b"\n]}\n")


def csv(path: Path, image: str, empty: Rows) -> Writing:
    *names, region = empty.columns
    row = ",".join([as_cell(image).replace("%", "%%"), "%d", *[NUMBER] * (len(names) - 1), "%s\n"])

    def lines(rows: Rows) -> bytes:
        table = np.empty((len(rows.nuclei), len(names) + 1), object)
        table[:, :-1] = np.column_stack([rows.columns[name] for name in names]).round(4)
        cells = {name: as_cell(name) for name in set(rows.columns[region])}
        table[:, -1] = list(map(cells.get, rows.columns[region]))
        return (row * len(table) % tuple(table.ravel())).encode()

    return _text(path, (",".join(map(as_cell, ["image", *empty.columns])) + "\n").encode(), lines)


@contextmanager
def parquet(path: Path, image: str, empty: Rows) -> Iterator[Callable[[Rows], object]]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    numbers = [(name, pa.from_numpy_dtype(values.dtype)) for name, values in empty.columns.items() if name != "region"]
    schema, waiting = pa.schema([("image", pa.string()), *numbers, ("region", pa.string())]), list[pa.Table]()

    def write_waiting() -> None:
        writer.write_table(pa.concat_tables([schema.empty_table(), *waiting]))
        waiting.clear()

    def add(rows: Rows) -> None:
        waiting.append(pa.table({"image": pa.repeat(image, len(rows.nuclei)), **rows.columns}, schema))
        if sum(map(len, waiting)) >= ROW_GROUP:
            write_waiting()

    with atomic_path(path) as partial, partial.open("wb") as file, ParquetWriter(file, schema) as writer:
        yield add
        write_waiting()
