"""Print the parameters and GFLOPs of semantic configs, runs or model files, counting a multiply-add as one."""

from pathlib import Path

import torch
import typer
from torch.utils.flop_counter import FlopCounterMode

from uda.config.files import load_config
from uda.trained.model_file import build_model, read_model


def main(models: list[str], size: int = 352) -> None:
    shapes_only = torch.device("meta")
    for name in models:
        is_trained = Path(name).is_dir() or name.endswith(".safetensors")
        cfg = read_model(Path(name))[0] if is_trained else load_config(name)
        cfg.MODEL.ENCODER.PRETRAINED = False
        model = build_model(cfg, shapes_only).eval()
        with FlopCounterMode(display=False) as counter:
            model(torch.zeros(1, 3, size, size, device=shapes_only))
        parameters = sum(weight.numel() for weight in model.parameters())
        print(f"{name}: {parameters / 1e6:.3f} M parameters, {counter.get_total_flops() / 2e9:.3f} GFLOPs at {size} px")


if __name__ == "__main__":
    typer.run(main)
