"""Training curves: averaged on the device, checked for NaN, and written for TensorBoard and the report."""

from pathlib import Path

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from uda.engine.processes import mean_over_processes
from uda.errors import UserError
from uda.io.atomic import write_json


class Curves:
    def __init__(self, rows: list[dict[str, float]]) -> None:
        self.rows, self.written = rows, len(rows)
        self._pending: list[Tensor] = []
        self._names: list[str] = []
        self._board: SummaryWriter | None = None

    def add(self, figures: dict[str, Tensor]) -> None:
        self._names = list(figures)
        self._pending.append(torch.stack([value.float() for value in figures.values()]))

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
        """Save the rows whole for the report, and add the new ones to TensorBoard."""
        write_json(folder / "curves.json", self.rows)
        for row in self.rows[self.written :]:
            # Purging hides what a killed run logged after its last checkpoint.
            self._board = self._board or SummaryWriter(folder / "tensorboard", purge_step=int(row["step"]))
            for name in row.keys() - {"step"}:
                self._board.add_scalar(name, row[name], row["step"])
        if self._board:
            self._board.flush()
        self.written = len(self.rows)

    def close(self) -> None:
        if self._board:
            self._board.close()


def diverged(what: str) -> UserError:
    return UserError(
        f"Training stopped: {what}. The last good checkpoint is kept. "
        "Lower the learning rate (SOLVER.BASE_LR, or SYNTHESIS.CYCLEGAN.LR) or set MODEL.PRECISION fp32."
    )
