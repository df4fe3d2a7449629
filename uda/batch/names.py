"""An input keeps the name that its outputs have, whichever other inputs a later command gives with it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from uda.batch.inputs import Input
from uda.datasets.pairing import as_text
from uda.errors import UserError
from uda.provenance.records import is_short_for, read_record, records_in


def with_earlier_names(files: Sequence[Input], output: Path) -> list[Input]:
    """Names have subfolders only where they would clash. So `b/HE.svs`, mended alone, would be counted twice."""
    records, unclaimed = records_in(output), defaultdict(list)
    for name in sorted(records.keys() - {file.name for file in files}):
        unclaimed[Path(name).name].append(name)

    def renamed(file: Input) -> Input:
        stem = Path(file.name).name
        place = as_text((file.path.absolute().parent / stem).as_posix())
        if others := [name for name in unclaimed[stem] if is_short_for(name, place)]:
            with suppress(UserError):  # its turn will name the fault
                source = file.digest
                for name in (file.name, *others):
                    if name in records and read_record(records[name]).get("source") == source:
                        unclaimed[stem] = [other for other in unclaimed[stem] if other != name]
                        return replace(file, name=name)
        return file

    return list(map(renamed, files))
