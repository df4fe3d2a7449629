"""`uda study`: rows × targets × seeds, each an ordinary run."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import yaml

from uda.config.effects import stored_settings
from uda.config.files import find_file
from uda.console import say
from uda.cores import available_cores
from uda.errors import UserError, raise_problems
from uda.io.atomic import write_text
from uda.studies.plan import plan_study
from uda.studies.tables import RunId, write_tables


def run_study(name: str, output: Path, data_root: Path | None, schedule: float, jobs: int) -> pd.DataFrame:
    plan, reference, imports = plan_study(find_file(name, "studies"), data_root, schedule)
    folders = {run: output / _slug(run[0]) / _slug(run[1]) / f"seed{run[2]}" for run in plan}
    if len(set(folders.values())) < len(folders):
        raise UserError("Two rows or targets differ only in punctuation or case. Rename one.")
    cores = max(1, available_cores() // jobs)
    threads = {"OMP_NUM_THREADS": str(cores), "OPENCV_FOR_THREADS_NUM": str(cores)} if jobs > 1 else {}
    environment = os.environ | threads | {"PYTHONIOENCODING": "utf-8"}

    def launch(run: RunId) -> str | None:
        folder, title = folders[run], f"{run[0]}, {run[1]}, seed {run[2]}"
        request, log = folder / "request.yaml", folder / "log.txt"
        write_text(request, yaml.safe_dump(stored_settings(plan[run])))
        say(f"{'Checking' if (folder / 'scores.json').exists() else 'Running'} {title}")
        # `--resume` knows what is finished and what is stale; a process of its own keeps a crash to one run.
        command = [sys.executable, "-m", "uda", "train", "--resume", f"--config={request}", f"--output={folder}"]
        command += [f"--import={module}" for module in imports]
        with log.open("ab") as file:
            done = subprocess.run(
                [*command, f"--shared-stages={output / 'stages'}"], stdout=file, stderr=file, env=environment
            )
        if not done.returncode:
            return None
        return f"{title}: {log.read_text('utf-8', 'replace').strip().splitlines()[-1]} (see {log})"

    # Row by row, so that runs side by side differ in seed or target, and seldom wait for one shared stage.
    rows = list(dict.fromkeys(row for _, row, _ in plan))
    order, pool = sorted(plan, key=lambda run: rows.index(run[1])), ThreadPoolExecutor(jobs)
    try:
        failures = dict(zip(order, pool.map(launch, order), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    finished = {run: folder for run, folder in folders.items() if not failures[run]}
    if finished:
        by_run, markdown = write_tables(finished, reference, output)
        say("\n" + markdown)
        say(f"The tables and the plot are in {output}")
    raise_problems("These runs failed, and are not in the table", [text for text in failures.values() if text])
    return by_run


def _slug(name: str) -> str:
    return re.sub(r"[^\w+]+", "-", name.lower()).strip("-") or "-"
