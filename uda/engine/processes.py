"""Working as one of several processes that torchrun started, or alone."""

import gc
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from uda.console import track
from uda.cores import available_cores
from uda.errors import UserError

T = TypeVar("T")
R = TypeVar("R")


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


@contextmanager
def process_group(device: str = "auto") -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or distributed.is_initialized():
        yield
        return
    on_gpu = device != "cpu" and torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(local_rank())
    # Flags and Python objects travel by gloo even beside NCCL, so that sending them never stalls a GPU.
    backend = "cpu:gloo,cuda:nccl" if on_gpu else "gloo"
    # A group that anything still holds keeps its threads, which can abort Python as it exits. This module would
    # hold it as a default argument, were it first imported later.
    importlib.import_module("torch.distributed.nn")
    distributed.init_process_group(backend, timeout=timedelta(hours=6))
    try:
        yield
    finally:
        gc.collect()  # and so would a finished DistributedDataParallel
        distributed.destroy_process_group()


def loader_workers(asked: int, device: torch.device, light_model: bool = False) -> int:
    """On a CPU they pay only beside a model whose step costs about as much as its batch, and only if forked."""
    if asked >= 0:
        return asked
    cores = available_cores()
    if device.type == "cuda":  # torchrun's default of one thread a process is not meant for loaders
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return min(8, max(cores - 1, 0))
    return min(8, cores // 2) if light_model and sys.platform == "linux" else 0


def in_parallel(model: nn.Module) -> nn.Module:
    if world_size() == 1:
        return model
    # 1×1 kernels have two equally valid strides, which DDP takes for a mismatch.
    warnings.filterwarnings("ignore", "Grad strides do not match")
    # A switched-off part can leave a pyramid level unread. The graph is the same at every step.
    return DistributedDataParallel(model, static_graph=True)


def on_all(work: Callable[[], R]) -> list[R]:
    """Every process's result. A user's fault in one is raised in all, so that none waits for ever."""
    if world_size() == 1:
        return [work()]
    outcome: R | UserError
    try:
        outcome = work()
    except UserError as error:
        outcome = error
    outcomes: list = [None] * world_size()
    distributed.all_gather_object(outcomes, outcome)
    for each in outcomes:
        if isinstance(each, UserError):
            raise each
    return outcomes


def on_first(work: Callable[[], R]) -> R:
    """Do the work in the first process, and give all of them its result."""
    return on_all(lambda: work() if rank() == 0 else None)[0]  # type: ignore[return-value]


def shared_map(function: Callable[[T], R], items: Sequence[T], title: str) -> list[R]:
    """`map`, with the items dealt among the processes. Each gets all the results, in order."""
    mine = items[rank() :: world_size()]
    parts = on_all(lambda: [function(item) for item in track(mine, title)])
    return [parts[index % world_size()][index // world_size()] for index in range(len(items))]


def anywhere(flag: bool) -> bool:
    if world_size() == 1:
        return flag
    votes = torch.tensor(int(flag))
    distributed.all_reduce(votes)
    return bool(votes)


def mean_over_processes(values: torch.Tensor) -> torch.Tensor:
    if world_size() > 1:
        distributed.all_reduce(values)
    return values / world_size()
