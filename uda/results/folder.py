"""A folder of predictions: its one writer, and which of an input's files are to be made."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from uda.console import say
from uda.errors import UserError, require_extra, unknown_name
from uda.provenance.digests import file_digest, fingerprint
from uda.provenance.records import FILE_NAMES, RECORDS, Record
from uda.results.anndata_file import AnnDataFile
from uda.results.cohort import Cohort, findings_of
from uda.results.migration import migrate
from uda.results.options import Options


def format_list(formats: str | Sequence[str]) -> list[str]:
    return (formats if isinstance(formats, str) else ",".join(formats)).lower().replace(",", " ").split()


def confined(name: str) -> str:
    """As a path that leads neither out of a folder nor into its records, on any system."""
    parts = (part.lstrip(".") for part in re.split(r"[/\\]", name))
    return re.sub(r"^(.):", r"\1_", "/".join(filter(None, parts))) or "image"  # C: would be a drive


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    formats: Sequence[str]
    settings: str  # the options' key
    overwrite: bool
    has_table: bool = False  # known only to its writer, as is the next
    has_anndata: bool = False

    @property
    def cohort(self) -> Cohort:
        return Cohort(self.path, self.overwrite)

    @property
    def anndata(self) -> AnnDataFile:
        return AnnDataFile(self.path, self.overwrite)

    def kinds(self, options: Options) -> list[str]:
        """The formats, and all that comes with them."""
        cells = ["cells"] * (bool(options.cells) and "labels" in self.formats)
        kinds = [*self.formats, *cells, *("summary", "check") * self.has_table, *["h5ad"] * self.has_anndata]
        return list(dict.fromkeys(kinds))

    def check_formats(self, known: Collection[str], task: str) -> None:
        if not self.formats:
            raise UserError(f"--format is empty. Choose from: {', '.join(known)}.")
        for name in set(self.formats) - set(known):
            raise unknown_name(f"format for this {task} model", name, known)

    @contextmanager
    def writing(self, known_formats: Collection[str], announce: bool = True) -> Iterator["OutputFolder"]:
        """Wait to be its only writer, be the other a process or a thread. Then refuse what would fail after hours."""
        with self._locked("", f"Another uda is writing {self.path}. Waiting for it to end." * announce):
            migrate(self.path)
            # A table from before must not go stale beside newer files.
            has_table = "summary" in self.formats or self.cohort.is_as_written
            if has_table and "summary" not in known_formats:
                raise UserError(f"{self.path} holds a summary of nuclei. Choose another --output.")
            if has_table:
                self.cohort.check()
            if has_anndata := "h5ad" in self.formats or ("h5ad" in known_formats and self.anndata.is_as_written):
                require_extra(FILE_NAMES["anndata"], ["anndata"], "anndata")
                self.anndata.check()
            yield replace(self, has_table=has_table, has_anndata=has_anndata)

    def working_on(self, name: str) -> AbstractContextManager[None]:
        """A cluster's worker may still be at an input when its command has gone, and the folder has a new writer."""
        return self._locked(name, f"{name}: waiting for the worker that still has it.")

    @contextmanager
    def _locked(self, name: str, on_waiting: str) -> Iterator[None]:
        lock = FileLock(self.path / RECORDS / f"{name}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            if on_waiting:
                say(on_waiting)
            lock.acquire()
        except OSError as error:
            raise UserError(f"Cannot write in {self.path}: {error.strerror}. Choose another --output.") from error
        try:
            yield
        finally:
            lock.release()

    def record(
        self,
        name: str,
        image: str,
        source: str,
        options: Options,
        inputs: Collection[Path],
        dataset_pixel_size: float | None = None,
    ) -> Record:
        """`source` is the input's digest, and `inputs` are files that must not be written over."""
        pixel_size = options.pixel_size or dataset_pixel_size
        files = [file and file_digest(file).hex() for file in (options.region, options.labels)]
        key, kinds = fingerprint(self.settings, pixel_size, files, options.parts.fields), self.kinds(options)
        record = Record(self.path, name, source, key, self.overwrite, image)
        record.spared = [kind for kind, place in record.places.items() if place.exists() and place.resolve() in inputs]
        for kind in kinds:
            if kind in record.spared:
                raise UserError(f"{record.places[kind]} exists, and is an input. Choose another --output.")
        if self.has_table and "csv" in kinds and name.casefold() in ("summary", *["wells"] * bool(options.pattern)):
            raise UserError(f"its table would take the place of {name.casefold()}.csv. Rename it.")
        # Who asks only for a picture does not mean to have the figures changed.
        is_stale = record.stored.get("source") == source and not record.is_current
        if is_stale and {*self.formats} == {"overlay"} and not self.overwrite and (old := findings_of(self.path, name)):
            raise UserError(
                f"the overlay would not match its rows in summary.csv, which were made by {old['options']}. "
                "Give the same model and options, or make the rows again with --format overlay,summary."
            )
        return record
