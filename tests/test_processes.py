import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from helpers import same_weights

import uda


def test_two_processes_train_resume_score_and_predict(tiny, tiny_data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", "CUDA_VISIBLE_DEVICES": ""}
    script = Path(__file__).with_name("two_processes.py")
    done = subprocess.run(
        [*torchrun, script, tiny, tmp_path], capture_output=True, text=True, env=os.environ | loopback, timeout=400
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("resuming after step 5") == 3
    assert same_weights(tmp_path / "dense", tmp_path / "dense_broken")
    assert same_weights(tmp_path / "whole", tmp_path / "broken")
    assert len(list(tmp_path.glob("no*Level/model.safetensors"))) == 3
    scores = json.loads((tmp_path / "whole/scores.json").read_text())
    assert uda.evaluate(tiny_data / "test", tmp_path / "predicted")["images"] == scores["images"]
