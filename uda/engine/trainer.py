"""The one training loop. It trains segmenters and CycleGANs alike."""

import copy
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from uda.console import say, track
from uda.cores import available_cores, limit_opencv
from uda.data.augmentation import on_device
from uda.engine.checkpoints import deferred_signals, load_checkpoint, save_checkpoint
from uda.engine.curves import Curves, diverged
from uda.engine.loader import Batches, Steps, load
from uda.engine.processes import anywhere, in_parallel, on_first, rank, world_size
from uda.engine.replay import Replay
from uda.engine.schedules import Schedule
from uda.memory import reuse_freed_memory
from uda.modeling.precision import autocast

CHECKPOINT = "checkpoint.pt"
CHECKPOINTS = 10
LONGEST_UNSAVED_SECONDS = 300
STEPS_A_ROW = 20


class Teacher(Protocol):
    """Changes the training data at set steps, from the averaged model of that moment."""

    round_starts: list[int]

    def teach(self, model: nn.Module, round_index: int) -> Batches: ...


@dataclass
class Job:
    title: str
    folder: Path
    model: nn.Module  # maps a batch to figures, the total loss among them under "loss"
    optimizer: torch.optim.Optimizer
    schedule: Schedule
    batches: Batches
    steps: int
    seed: int
    dtype: torch.dtype
    workers: int = 0
    gradient_clip: float = 0.0
    average_over: float = 0.0  # the span of the weights' moving average, as a fraction of all steps
    teacher: Teacher | None = None
    replayed_inputs: tuple[str, ...] = ()  # if a step depends on these tensors of a batch alone, a GPU replays it


@contextmanager
def _cores_left_by(workers: int) -> Iterator[None]:
    earlier = torch.get_num_threads()
    torch.set_num_threads(max(1, min(earlier, available_cores() - workers)))
    try:
        yield
    finally:
        torch.set_num_threads(earlier)


def _floats(model: nn.Module) -> list[Tensor]:
    return [tensor.data for tensor in chain(model.parameters(), model.buffers()) if tensor.is_floating_point()]


class Trainer:
    """All randomness is drawn from (seed, process, step), so a checkpoint needs no generator state."""

    def __init__(self, job: Job) -> None:
        reuse_freed_memory()
        limit_opencv()
        self.job, self.device = job, next(job.model.parameters()).device
        self.averaged = copy.deepcopy(job.model) if job.average_over else job.model
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=job.dtype == torch.float16)
        self.rates = [group["lr"] for group in job.optimizer.param_groups]
        self.step, self.curves = 0, Curves([])
        self._clock_zero = time.monotonic()
        self.teacher_weights: dict[str, Tensor] = {}
        if on_first((job.folder / CHECKPOINT).exists):
            self._restore(load_checkpoint(job.folder / CHECKPOINT))
            say(f"{job.title}: resuming after step {self.step} of {job.steps}")
        self.wrapped = in_parallel(job.model)
        self._parameters = list(job.model.parameters())
        self._average_pairs = (_floats(self.averaged), _floats(job.model))
        is_replayed = job.replayed_inputs and self.device.type == "cuda" and world_size() == 1
        self._pass = Replay(self._forward_and_back, job.replayed_inputs) if is_replayed else self._forward_and_back

    @property
    def seconds(self) -> float:
        """The time that training has taken, before and since any resuming."""
        return time.monotonic() - self._clock_zero

    def run(self) -> nn.Module:
        """Train to the last step and return the averaged model."""
        job, batches, saved_at = self.job, self._stream(), time.monotonic()
        period = max(1, job.steps // CHECKPOINTS)
        with deferred_signals() as asked_to_stop, closing(self.curves), closing(batches), _cores_left_by(job.workers):
            for _ in track(range(self.step, job.steps), job.title):
                self.take_step(next(batches))
                overdue = self.step % STEPS_A_ROW == 0 and time.monotonic() - saved_at > LONGEST_UNSAVED_SECONDS
                unplanned = anywhere(overdue or asked_to_stop.is_set())
                saving = unplanned or self.step % period == 0 or self.step == job.steps
                if saving or self.step % STEPS_A_ROW == 0 or self._is_round_start():
                    self.curves.close_row(self.step, job.optimizer.param_groups[0]["lr"])
                if saving:
                    on_first(self._save)
                    saved_at = time.monotonic()
                    if anywhere(asked_to_stop.is_set()):
                        say(f"{job.title}: saved step {self.step} of {job.steps}. Go on with --resume.")
                        raise KeyboardInterrupt
        return self._agreed(self.averaged).eval()

    def take_step(self, batch: Mapping[str, Any]) -> None:
        job = self.job
        seed = int(np.random.SeedSequence([job.seed, rank(), self.step, 1]).generate_state(1)[0])
        (torch.cuda.manual_seed if self.device.type == "cuda" else torch.default_generator.manual_seed)(seed)
        for group, rate in zip(job.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * job.schedule(self.step / job.steps)
        figures = self._pass(on_device(batch, self.device))
        if job.gradient_clip:
            self.scaler.unscale_(job.optimizer)
            nn.utils.clip_grad_norm_(self._parameters, job.gradient_clip, foreach=True)
        self.scaler.step(job.optimizer)
        self.scaler.update()
        self.step += 1
        self.curves.add(figures)
        if job.average_over:
            span = max(1.0, min(job.average_over * job.steps, self.step / 8))
            torch._foreach_lerp_(*self._average_pairs, 1 / span)

    def _forward_and_back(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        with autocast(self.device, self.job.dtype):
            figures = self.wrapped(batch)
        self.job.optimizer.zero_grad()
        self.scaler.scale(figures["loss"]).backward()
        return {name: value.detach() for name, value in figures.items()}

    def _is_round_start(self) -> bool:
        return self.job.teacher is not None and self.step in self.job.teacher.round_starts

    def _stream(self) -> Generator[Mapping[str, Any], None, None]:
        job = self.job
        starts = job.teacher.round_starts if job.teacher else []
        while True:
            batches, rounds_begun = job.batches, sum(start <= self.step for start in starts)
            if job.teacher and rounds_begun:
                # The round's weights are in the checkpoint, so its labels can be made again on resuming.
                teacher = copy.deepcopy(self._agreed(self.averaged))
                if self._is_round_start():
                    self.teacher_weights = teacher.state_dict()
                teacher.load_state_dict(self.teacher_weights)
                batches = job.teacher.teach(teacher, rounds_begun - 1)
            stop = min([start for start in starts if start > self.step] + [job.steps])
            steps = Steps(batches, (job.seed, rank()), job.steps)
            yield from load(steps, range(self.step, stop), job.workers, pin_memory=self.device.type == "cuda")

    def _agreed(self, model: nn.Module) -> nn.Module:
        """Each process gathers its own batch-norm statistics; the first one's count."""
        if world_size() > 1:
            for buffer in model.buffers():
                torch.distributed.broadcast(buffer, 0)
        return model

    def _save(self) -> None:
        if not all(tensor.isfinite().all() for tensor in _floats(self.job.model)):
            raise diverged(f"the weights became NaN or infinite by step {self.step}")
        self.curves.write(self.job.folder)
        state = {name: part.state_dict() for name, part in self._stateful().items()}
        extras = {
            "step": self.step,
            "curves": self.curves.rows,
            "teacher": self.teacher_weights,
            "seconds": self.seconds,
        }
        save_checkpoint(self.job.folder / CHECKPOINT, state | extras)

    def _restore(self, state: dict) -> None:
        for name, part in self._stateful().items():
            if state[name]:
                part.load_state_dict(state[name])
        self.step, self.curves, self.teacher_weights = (state["step"], Curves(state["curves"]), state["teacher"])
        self._clock_zero -= state.get("seconds", 0)

    def _stateful(self) -> dict[str, Any]:
        return {
            "model": self.job.model,
            "averaged": self.averaged,
            "optimizer": self.job.optimizer,
            "scaler": self.scaler,
        }
