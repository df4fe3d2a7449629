"""A batch on a real Dask scheduler with two workers, on loopback."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from slide_writer import write_slide

import uda

distributed = pytest.importorskip("distributed")
FORMATS, OPTIONS = "labels,geojson,csv,summary", {"tile": 256, "cells": 2}


def outputs(folder):
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {path: (folder / path).read_bytes() for path in files if path.parts[0] != ".uda"}


def test_outputs_equal_a_local_runs_though_a_worker_is_killed_inside_a_slide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(4):
        write_slide(tmp_path / f"slides/{seed}.svs", seed, 1500)
    uda.predict("nuclei", "slides", "local", FORMATS, **OPTIONS)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, cluster.get_client() as client:
        processes = client.run(os.getpid)
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(
                uda.predict, "nuclei", "slides", "remote", FORMATS, **OPTIONS, scheduler=cluster.scheduler_address
            )
            while not (job.done() or (holder := writing_a_journal(processes.values()))):
                time.sleep(0.005)
            assert not job.done(), job.result()
            os.kill(holder, signal.SIGKILL)
            job.result(120)
        assert holder not in client.run(os.getpid).values()
        for folder, scheduler in (("here", None), ("there", cluster.scheduler_address)):
            uda.measure_labels("slides/0.svs", "local", folder, positive="0.2,0.4,0.6", scheduler=scheduler)
    assert outputs(tmp_path / "there") == outputs(tmp_path / "here") != {}
    assert len(outputs(tmp_path / "local")) == 22
    assert outputs(tmp_path / "remote") == outputs(tmp_path / "local")


def writing_a_journal(pids):
    import psutil

    files = [(pid, file) for pid in pids for file in psutil.Process(pid).open_files()]
    return next((pid for pid, file in files if file.path.endswith(".tiles") and file.position > 1000), None)
