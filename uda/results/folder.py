"""A folder of predictions: which of an input's files are to be made, and the cohort's table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from uda.errors import UserError, unknown_name
from uda.io.digests import file_digest, fingerprint
from uda.io.records import Record
from uda.results.cohort import Cohort
from uda.results.options import Options


def format_list(formats: str | Sequence[str]) -> list[str]:
    return (formats if isinstance(formats, str) else ",".join(formats)).lower().replace(",", " ").split()


@dataclass
class OutputFolder:
    path: Path
    formats: Sequence[str]
    settings: str  # the options' key
    overwrite: bool

    def __post_init__(self) -> None:
        self.cohort: Cohort | None = Cohort(self.path, self.settings, self.overwrite)
        # A table from before must not go stale beside newer files.
        if "summary" not in self.formats and not self.cohort.is_as_written:
            self.cohort = None
        self.kinds = list(dict.fromkeys([*self.formats, *(("summary", "check") if self.cohort else ())]))

    def check(self, known: Collection[str], task: str) -> None:
        """Refuse now what would otherwise fail after hours."""
        if not self.formats:
            raise UserError(f"--format is empty. Choose from: {', '.join(known)}.")
        for name in set(self.formats) - set(known):
            raise unknown_name(f"format for this {task} model", name, known)
        if self.cohort and "summary" not in known:
            raise UserError(f"{self.path} holds a summary of nuclei. Choose another --output.")
        if self.cohort:
            self.cohort.check()

    def record(
        self,
        name: str,
        source: str,
        options: Options,
        inputs: Collection[Path],
        dataset_pixel_size: float | None = None,
    ) -> Record:
        """`source` is the input's digest, and `inputs` are files that must not be written over."""
        pixel_size = options.pixel_size or dataset_pixel_size
        key = fingerprint(self.settings, pixel_size, options.region and file_digest(options.region).hex())
        record = Record(self.path, name, source, key, self.overwrite)
        for kind in self.kinds:
            if record.places[kind].resolve() in inputs:
                raise UserError(f"{record.places[kind]} exists, and is an input. Choose another --output.")
        if self.cohort and "csv" in self.kinds and name.casefold() == "summary":
            raise UserError("its table would take the place of summary.csv. Rename it.")
        return record
