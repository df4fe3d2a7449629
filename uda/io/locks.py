"""One writer in a run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from uda.errors import UserError


@contextmanager
def sole_use(output: Path) -> Iterator[None]:
    lock = FileLock(output / ".lock", timeout=0)
    try:
        output.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise UserError(f"Another uda is working in {output}. Wait for it, or choose another --output.") from error
    except OSError as error:
        raise UserError(f"Cannot write in {output}: {error.strerror}. Choose another --output.") from error
    try:
        yield
    finally:
        lock.release()
