"""Training curves: averaged on the device, checked for NaN, and written for TensorBoard and the report."""

import io
import time
from pathlib import Path

import torch
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor

from uda.engine.processes import mean_over_processes
from uda.errors import UserError
from uda.io.atomic import write_bytes, write_json


class Curves:
    def __init__(self, rows: list[dict[str, float]]) -> None:
        self.rows, self.written = rows, len(rows)
        self._pending: list[Tensor] = []
        self._names: list[str] = []

    def add(self, figures: dict[str, Tensor]) -> None:
        self._names = list(figures)
        self._pending.append(torch.stack([value.detach().float() for value in figures.values()]))

    def close_row(self, step: int, rate: float) -> None:
        """Average the steps since the last row. This is the only place where the host reads a loss."""
        pending = mean_over_processes(torch.stack(self._pending)).cpu()
        self._pending.clear()
        broken = ~pending.isfinite()
        if broken.any():
            first = int(broken.any(1).nonzero()[0])
            names = [name for name, bad in zip(self._names, broken[first], strict=True) if bad and name != "loss"]
            raise diverged(
                f"{', '.join(names) or 'loss'} became NaN or infinite at step {step - len(pending) + first + 1}"
            )
        self.rows.append({"step": step, "rate": rate, **dict(zip(self._names, pending.mean(0).tolist(), strict=True))})

    def write(self, folder: Path) -> None:
        """Save the rows whole for the report, and add the new ones to TensorBoard as one more event file."""
        write_json(folder / "curves.json", self.rows)
        events = [Event(file_version="brain.Event:2")]
        for row in self.rows[self.written :]:
            values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items() if name != "step"]
            events.append(Event(wall_time=time.time(), step=int(row["step"]), summary=Summary(value=values)))
        buffer = io.BytesIO()
        for event in events:
            RecordWriter(buffer).write(event.SerializeToString())
        write_bytes(folder / "tensorboard" / f"events.out.tfevents.{self.written:07d}", buffer.getvalue())
        self.written = len(self.rows)


def diverged(what: str) -> UserError:
    return UserError(
        f"Training stopped: {what}. The last good checkpoint is kept. "
        "Lower the learning rate (SOLVER.BASE_LR, or SYNTHESIS.CYCLEGAN.LR) or set MODEL.PRECISION fp32."
    )
