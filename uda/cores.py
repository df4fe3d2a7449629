"""Using every core that the process was given, and no more."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

T = TypeVar("T")
R = TypeVar("R")
AHEAD = 3  # items in hand for each core

_thread = threading.local()


def available_cores() -> int:
    """One inside `ordered_map`, so that nested work does not multiply the threads."""
    if getattr(_thread, "is_sharing", False):
        return 1
    # OpenCV's count heeds the affinity mask and a container's quota.
    cores = cv2.getNumberOfCPUs() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(asked)) if asked.isdecimal() else cores)


def ordered_map(function: Callable[[T], R], items: Sequence[T], threaded: bool = True) -> Iterator[R]:
    """`map` on all cores. The caller's thread is one of them: it takes on items whenever it would wait."""
    cores = min(available_cores(), len(items)) if threaded else 1
    if cores <= 1:
        yield from map(function, items)
        return

    def run(item: T) -> R:
        _thread.is_sharing = True
        try:
            return function(item)
        finally:
            _thread.is_sharing = False

    def next_result() -> R:
        for index, (item, future) in enumerate(list(pending)):
            if pending[0][1].done():
                break
            if future.cancel():
                pending[index] = item, _settled(run, item)
        return pending.popleft()[1].result()

    pending: deque[tuple[T, Future[R]]] = deque()
    pool, opencv_threads = ThreadPoolExecutor(cores - 1), cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        for item in items:
            pending.append((item, pool.submit(run, item)))
            if len(pending) >= AHEAD * cores:
                yield next_result()
        while pending:
            yield next_result()
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)


def _settled(function: Callable[[T], R], item: T) -> Future[R]:
    future: Future[R] = Future()
    try:
        future.set_result(function(item))
    except Exception as error:  # raised in its turn, after the results before it
        future.set_exception(error)
    return future


def limit_opencv() -> None:
    """OpenCV's own pool does not heed OMP_NUM_THREADS, or the other processes of torchrun."""
    cv2.setNumThreads(min(cv2.getNumThreads(), available_cores()))
