"""The nuclei of a slide's finished tiles, kept on disk so that a stopped prediction goes on where it was."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uda.io.atomic import write_bytes
from uda.io.nuclei import Nuclei, Nucleus


@dataclass(frozen=True)
class Journal:
    """A line with the key, then a line of JSON for each tile that has nuclei."""

    path: Path
    key: str  # names the input, the model and the options; lines under another key are dropped

    def replay(self, nuclei: Nuclei) -> int:
        """Add what is recorded to `nuclei`, and return the index of the next tile."""
        head, next_tile = f"{self.key}\n".encode(), 0
        if not self._starts_with(head):
            write_bytes(self.path, head)
        with self.path.open("r+b") as file:
            whole_up_to = file.seek(len(head))
            for line in file:
                try:
                    tile, rows = json.loads(line[: line.rindex(b"\n")])
                except ValueError:  # torn by a kill or a power cut
                    break
                for top, left, height, width, bits, score, intensity in rows:
                    nuclei.add(Nucleus(top, left, height, width, bytes.fromhex(bits), score, intensity))
                next_tile, whole_up_to = tile + 1, whole_up_to + len(line)
            file.truncate(whole_up_to)
        return next_tile

    def _starts_with(self, head: bytes) -> bool:
        if not self.path.exists():
            return False
        with self.path.open("rb") as file:
            return file.read(len(head)) == head

    def record(self, tile: int, found: Sequence[Nucleus]) -> None:
        rows = [(n.top, n.left, n.height, n.width, n.bits.hex(), n.score, n.intensity) for n in found]
        with self.path.open("ab") as file:
            file.write(json.dumps([tile, rows], separators=(",", ":")).encode() + b"\n")
