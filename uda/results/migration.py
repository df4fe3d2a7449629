"""Results folders of release 0.3.0, which listed their inputs in one register."""

from pathlib import Path

from uda.io.atomic import write_json
from uda.provenance.records import FILE_NAMES, RECORDS, read_record, records_in
from uda.results.unfinished import NOT_FINISHED, Unfinished, update_unfinished


def migrate(folder: Path) -> None:
    """Give each record its entry of the register. If this is cut short, it can be done again."""
    register = folder / RECORDS / ".inputs"
    if not register.exists():
        return
    entries, paths = read_record(register), records_in(folder)
    records = {name: read_record(path) for name, path in paths.items()}
    listed = {(Path(name).name, records[name].get("source")) for name in entries.keys() & records.keys()}
    for name, record in records.items():
        if name in entries:
            write_json(paths[name], {"image": entries[name]["image"]} | record)
        elif (Path(name).name, record.get("source")) in listed:  # done again under another name: it must count once
            (folder / FILE_NAMES["summary"].format(name)).unlink(missing_ok=True)
    unfinished = {
        Path(entry["path"]): Unfinished(name=name, image=entry["image"], error=entry["error"] or NOT_FINISHED)
        for name, entry in entries.items()
        if not (folder / FILE_NAMES["summary"].format(name)).exists()
    }
    update_unfinished(folder, unfinished)
    register.unlink()
