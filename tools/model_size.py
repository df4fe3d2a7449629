"""Print the parameters and GFLOPs of semantic configs, counting a multiply-add as one."""

import torch
import typer
from torch.utils.flop_counter import FlopCounterMode

from uda.inference.model_file import build_model
from uda.workflow.config import load_config


def main(configs: list[str], size: int = 352) -> None:
    shapes_only = torch.device("meta")
    for name in configs:
        model = build_model(load_config(name, {"MODEL.ENCODER.PRETRAINED": False}), shapes_only).eval()
        with FlopCounterMode(display=False) as counter:
            model(torch.zeros(1, 3, size, size, device=shapes_only))
        parameters = sum(weight.numel() for weight in model.parameters())
        print(f"{name}: {parameters / 1e6:.2f} M parameters, {counter.get_total_flops() / 2e9:.2f} GFLOPs at {size} px")


if __name__ == "__main__":
    typer.run(main)
