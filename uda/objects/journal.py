"""The nuclei of a slide's finished tiles, on disk: memory stays small, and a stopped prediction can go on."""

import struct
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uda.objects.nuclei import Nuclei
from uda.objects.runs import ROW, Runs

FORMAT = "runs"
RECORD = struct.Struct("<qqqI")  # the tile, how many runs and nuclei it has, and the checksum of their arrays


class Journal:
    """A line with the key, then a record for each tile that has nuclei. What lies under another key is dropped."""

    def __init__(self, path: Path, key: str, are_connected: bool = True) -> None:
        self._places, self._lock, self.are_connected = dict[int, int](), threading.Lock(), are_connected
        head = f"{key} {FORMAT}\n".encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.file = path.open("r+b")
        if self.file.read(len(head)) != head:
            self.file.seek(0)
            self.file.write(head)
            self.file.truncate()
        size, whole_up_to = path.stat().st_size, len(head)
        while (record := self._read(whole_up_to, size)) is not None:
            self._places[record[0]], whole_up_to = whole_up_to, self.file.tell()
        self.file.truncate(whole_up_to)

    def __iter__(self) -> Iterator[int]:
        return iter(self._places)

    def __getitem__(self, tile: int) -> Nuclei:
        with self._lock:
            record = self._read(self._places[tile])
        assert record
        return record[1]

    def __setitem__(self, tile: int, nuclei: Nuclei) -> None:
        runs = nuclei.runs
        content = np.array([runs.row, runs.column, runs.length, runs.value], "<i4").tobytes()
        content += nuclei.score.astype("<f8").tobytes()
        with self._lock:
            self._places[tile] = self.file.seek(0, 2)
            self.file.writelines([RECORD.pack(tile, len(runs), len(nuclei), zlib.crc32(content)), content])
            self.file.flush()

    def _read(self, place: int, unchecked_up_to: int | None = None) -> tuple[int, Nuclei] | None:
        """In a part that an earlier process wrote, None where a kill or a power cut tore it."""
        self.file.seek(place)
        tile, run_count, count, checksum = RECORD.unpack(self.file.read(RECORD.size).ljust(RECORD.size, b"\0"))
        size = 16 * run_count + 8 * count
        if unchecked_up_to is not None and not (min(run_count, count) > 0 and place + size < unchecked_up_to):
            return None
        content = self.file.read(size)
        if unchecked_up_to is not None and zlib.crc32(content) != checksum:
            return None
        row, column, length, value = np.frombuffer(content, "<i4", 4 * run_count).reshape(4, -1).astype(np.int64)
        score = np.frombuffer(content, "<f8", offset=16 * run_count)
        start = row * ROW + column
        return tile, Nuclei(Runs(start, start + length, value), score, self.are_connected)

    def close(self) -> None:
        self.file.close()
