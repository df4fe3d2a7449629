"""A forward and backward pass recorded as a CUDA graph. Launching a small model's kernels takes longer than they do."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

Pass = Callable[[Mapping[str, Any]], dict[str, Tensor]]
REHEARSALS = 3  # libraries choose their kernels and allocate in these, which a recording cannot hold


class Replay:
    """Does what `work` does, if nothing but the batch's tensors called `inputs` changes that. They keep their shapes
    for long stretches. The figures and the gradients are written over at each call."""

    def __init__(self, work: Pass, inputs: Sequence[str]) -> None:
        self.work, self.names, self.stream = work, inputs, torch.cuda.Stream()
        self.inputs: dict[str, Tensor] = {}
        self.graph, self.calls = torch.cuda.CUDAGraph(), 0
        self.figures: dict[str, Tensor] = {}

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        if [batch[name].shape for name in self.names] != [each.shape for each in self.inputs.values()]:
            self.inputs = {name: torch.empty_like(batch[name]) for name in self.names}
            self.graph, self.calls = torch.cuda.CUDAGraph(), 0
        for name, tensor in self.inputs.items():
            tensor.copy_(batch[name])
        self.calls += 1
        if self.calls <= REHEARSALS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                figures = self.work({**batch, **self.inputs})
            torch.cuda.current_stream().wait_stream(self.stream)
            return figures
        if self.calls == REHEARSALS + 1:
            # The loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.figures = self.work({**batch, **self.inputs})
        self.graph.replay()
        return self.figures
