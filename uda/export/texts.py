"""Nuclei as GeoJSON, COCO, CSV and Parquet, written while the later tiles are still being segmented."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from itertools import chain, pairwise, repeat
from pathlib import Path

import numpy as np
import orjson

from uda.export.colours import Kind
from uda.io.atomic import atomic_path
from uda.io.tables import as_cell
from uda.measure.rows import Rows
from uda.objects.outlines import Outlines

Writing = AbstractContextManager[Callable[[Rows], object]]  # gives what takes each tile's rows

POLYGON = b'{"type":"Polygon","coordinates":[[%b]]}'
PLANE = b']],"plane":{"c":-1,"z":%d,"t":%d}}'  # how a polygon ends if it lies in a stack
UNKNOWN = re.compile(rb',"(?:[^"\\]|\\.)*":null')
ROW_GROUP, NUMBERS_A_BLOCK = 2**17, 500
ANNOTATION = (
    b'\n{"id":%d,"image_id":1,"category_id":%d,"segmentation":[%b],"bbox":%b,"area":%d,"iscrowd":0,"score":%.4g}'
)


@contextmanager
def _text(
    path: Path, head: bytes, entries: Callable[[Rows], bytes], between: bytes = b"", tail: bytes = b""
) -> Iterator[Callable[[Rows], object]]:
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(head)
        separators = chain([b""], repeat(between))
        yield lambda rows: file.writelines([next(separators), entries(rows)])
        file.write(tail)


def _json(numbers: np.ndarray) -> bytes:
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)


@lru_cache(256)
def _written(form: bytes, digits: int, block: int) -> np.ndarray:
    numbers = range(block * NUMBERS_A_BLOCK, (block + 1) * NUMBERS_A_BLOCK)
    return np.array([form % (digits, each) for each in numbers], f"S{digits + 2}")


def _rings(outlines: Outlines) -> list[bytes]:
    """Each as `[1,2],[3,4]`. Coordinates repeat, so each is written once, padded to one width, and copied."""
    halves = []
    for values, form in zip(outlines.corners.T, (b"[%*d,", b"%*d],"), strict=True):
        first, last = int(values.min()) // NUMBERS_A_BLOCK, int(values.max())
        blocks = [_written(form, len(str(last)), block) for block in range(first, last // NUMBERS_A_BLOCK + 1)]
        halves.append(np.concatenate(blocks).take(values - first * NUMBERS_A_BLOCK))
    pairs = np.rec.fromarrays(halves)
    text = pairs.tobytes()
    return [text[first : past - 1] for first, past in pairwise((outlines.ends * pairs.itemsize).tolist())]


def _numbers(columns: Sequence[np.ndarray]) -> bytes:
    """Row after row, as `1,2.5],[3,null`. orjson writes them several times as fast as Python would."""
    return _json(np.column_stack(columns).astype(float).round(4))[2:-2]


def geojson(path: Path, empty: Rows, kinds: Sequence[Kind]) -> Writing:
    """A FeatureCollection that QuPath imports as detections or as cells, in full-resolution pixels."""
    names = [name for name in empty.numbers if name not in ("x_px", "y_px", "x_um", "y_um", "score")]
    scores = {"Score": "score"} if empty.has_scores else {}
    keys = b",".join(orjson.dumps(key).replace(b"%", b"%%") + b":%b" for key in ["Label", *scores, *names])
    shapes, object_type = POLYGON, b"detection"
    if empty.cells is not None:
        shapes, object_type = POLYGON + b',"nucleusGeometry":' + POLYGON, b"cell"
    feature = b'\n{"type":"Feature","geometry":%b,"properties":{"objectType":"%b","classification":%%b,' % (
        shapes,
        object_type,
    )
    feature += b'"measurements":{%b}}}' % keys
    classes = [orjson.dumps({"name": kind.name, "color": kind.colour}) for kind in kinds]

    def features(rows: Rows) -> bytes:
        columns = [rows.numbers[name] for name in (*scores.values(), *names)]
        numbers = _numbers(columns).replace(b"],[", b",")
        values = numbers.split(b",")
        entries = zip(
            *(_rings(each.outlines) for each in (rows.cells, rows.nuclei) if each is not None),
            map(classes.__getitem__, rows.kinds.tolist()),
            _json(rows.ids)[1:-1].split(b","),
            *(values[index :: len(columns)] for index in range(len(columns))),
            strict=True,
        )
        plane = PLANE % (rows.place.get("z", 0), rows.place.get("frame", 0)) if rows.place else b"]]}"
        placed = feature.replace(b"]]}", plane, 2 if empty.cells is not None else 1)
        texts = [placed % entry for entry in entries]
        if b"null" in numbers:  # a measurement that an object lacks is left out
            texts = [UNKNOWN.sub(b"", text) if b":null" in text else text for text in texts]
        return b",".join(texts)

    return _text(path, b'{"type":"FeatureCollection","features":[', features, b",", b"\n]}\n")


def coco(path: Path, file_name: str, shape: tuple[int, int], classes: Sequence[str]) -> Writing:
    def annotations(rows: Rows) -> bytes:
        nuclei, outlines = rows.nuclei, rows.nuclei.outlines
        low, high = (extreme.reduceat(outlines.corners, outlines.ends[:-1]) for extreme in (np.minimum, np.maximum))
        rings, boxes = (_json(ring[:-1].ravel()) for ring in outlines.rings()), map(_json, np.c_[low, high - low])
        entries = zip(
            rows.ids.tolist(),
            (rows.classes + 1).tolist(),
            rings,
            boxes,
            nuclei.area.tolist(),
            nuclei.score.tolist(),
            strict=True,
        )
        return b",".join([ANNOTATION % entry for entry in entries])

    head = {
        "info": {"description": "Model-labelled by uda"},
        "images": [{"id": 1, "file_name": file_name, "height": shape[0], "width": shape[1]}],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes or ["nucleus"], 1)],
    }
    return _text(path, orjson.dumps(head)[:-1] + b',"annotations":[', annotations, b",", b"\n]}\n")


def csv(path: Path, about: Mapping[str, str], empty: Rows) -> Writing:
    """`about` are the first columns, which are the same in every row."""
    names, texts = (
        [name for name, values in empty.columns.items() if (values.dtype == object) == is_text]
        for is_text in (False, True)
    )
    start = ",".join(map(as_cell, about.values())).encode()

    def lines(rows: Rows) -> bytes:
        numbers = _numbers([rows.columns[name] for name in names]).replace(b"],[", b",\n") + b","
        numbers = numbers.replace(b".0,", b",").replace(b"null", b"")
        ends = list(zip(*(rows.columns[name] for name in texts), strict=True))
        cells = {end: ",".join(map(as_cell, end)).encode() for end in set(ends)}
        entries = zip(repeat(start), numbers.split(b"\n"), map(cells.__getitem__, ends))
        return b"".join([b"%b,%b%b\n" % entry for entry in entries])

    return _text(path, (",".join(map(as_cell, [*about, *empty.columns])) + "\n").encode(), lines)


@contextmanager
def parquet(path: Path, about: Mapping[str, str], empty: Rows) -> Iterator[Callable[[Rows], object]]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    types = {
        name: pa.string() if values.dtype == object else pa.from_numpy_dtype(values.dtype)
        for name, values in empty.columns.items()
    }
    schema = pa.schema(dict.fromkeys(about, pa.string()) | types)
    waiting = list[pa.Table]()

    def write_waiting() -> None:
        writer.write_table(pa.concat_tables([schema.empty_table(), *waiting]))
        waiting.clear()

    def add(rows: Rows) -> None:
        same = {name: pa.repeat(text, len(rows.ids)) for name, text in about.items()}
        waiting.append(pa.table(same | rows.columns, schema))
        if sum(map(len, waiting)) >= ROW_GROUP:
            write_waiting()

    texts = [field.name for field in schema if field.type == pa.string()]  # measurements seldom repeat
    with (
        atomic_path(path) as partial,
        partial.open("wb") as file,
        ParquetWriter(file, schema, use_dictionary=texts) as writer,
    ):
        yield add
        write_waiting()
