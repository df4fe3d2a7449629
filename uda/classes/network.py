"""The classifier in torch: the dense model's U-Net, read at each nucleus's centre."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uda.classes.fields import UNMARKED
from uda.layers.gradient_reversal import reverse_gradient
from uda.layers.unet import UNet, conv_block
from uda.modeling.dense import normalize

SMOOTHING = 0.05  # people disagree on about so many nuclei
SIGNAL_DECAY = 0.02


class ClassNetwork(UNet):
    """(B, 4, H, W) → logits, (B, classes, H / 4, W / 4)."""

    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__(widths, classes)
        self.stem, self.head = conv_block(4, widths[0], 4, 2), nn.Sequential(nn.Conv2d(widths[1], classes, 1))

    @classmethod
    def starting_from(cls, weights: dict[str, Tensor], classes: int, keeps_head: bool) -> "ClassNetwork":
        """Those of a classifier, or of a dense model, which has no channel of sizes."""
        stem = weights["stem.0.weight"]
        widths = [len(stem), *(len(weights[f"down.{level}.0.0.weight"]) for level in range(3))]
        network = cls(widths, classes)
        head = {name: 0 * value for name, value in network.state_dict().items() if name.startswith("head.")}
        stem = F.pad(stem, (0, 0, 0, 0, 0, 4 - stem.shape[1]))
        network.load_state_dict(weights | {"stem.0.weight": stem} | ({} if keeps_head else head))
        return network


class Learner(nn.Module):
    def __init__(self, network: ClassNetwork, class_weights: np.ndarray, reversal: float) -> None:
        """With a `reversal` above 0, a discriminator tells the nuclei of the source from the target's."""
        super().__init__()
        self.network, self.reversal = network, reversal
        self.class_weights = nn.Buffer(torch.tensor(class_weights, dtype=torch.float), persistent=False)
        width = network.get_parameter("head.0.weight").shape[1]
        layers = nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 1)
        self.discriminator = nn.Sequential(*layers) if reversal else None

    def forward(self, batch: Any) -> Any:
        """In training, a batch → the losses. Otherwise (B, 4, H, W) → the maps."""
        images = normalize(batch["images"] if self.training else batch)
        features = self.network.pyramid(images)[0]
        if not self.training:
            return self.network.head(features).float()
        grid = batch["places"][:, None] * 2 / images.shape[-1] - 1
        at_nuclei = F.grid_sample(features.float(), grid, padding_mode="border", align_corners=False)
        logits = self.network.head(at_nuclei)[:, :, 0].float() + batch["offsets"].mT
        classes, weights = batch["classes"], self.class_weights
        each = F.cross_entropy(logits, classes, ignore_index=UNMARKED, reduction="none", label_smoothing=SMOOTHING)
        # A crowded patch counts for more than one with a lone mark, but not in proportion.
        marked = (classes != UNMARKED).float()
        shares = weights[classes] * marked / marked.sum(1, keepdim=True).clamp(min=1).sqrt()
        losses = {"loss_class": (each * shares).sum() / shares.sum().clamp(min=1e-6)}
        if self.discriminator:
            reversed_ = reverse_gradient(at_nuclei[:, :, 0].mT, self.reversal * min(1, 3 * batch["progress"]))
            logits, count = self.discriminator(reversed_)[..., 0].float(), batch["source_count"]
            sides = ((-logits[:count], batch["present"][:count]), (logits[count:], batch["present"][count:]))
            losses["loss_domain"] = sum((F.softplus(z) * at).sum() / at.sum().clamp(min=1) for z, at in sides) / 2
        return losses | {"loss": torch.stack(list(losses.values())).sum()}


def fit_signals(signals: np.ndarray, classes: np.ndarray, count: int) -> list[list[float]]:
    """Logistic regression, which a few marks suffice for. The network then learns only what it leaves."""
    mean, spread = signals.mean(axis=0), signals.std(axis=0) + 1e-3
    inputs, targets = torch.tensor(np.c_[(signals - mean) / spread, np.ones(len(signals))]), torch.tensor(classes)
    weights = torch.zeros(inputs.shape[1], count, dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = F.cross_entropy(inputs @ weights, targets) + SIGNAL_DECAY * weights.square().sum() / len(inputs)
        total.backward()
        return total

    optimizer.step(loss)
    slopes, bias = weights.detach().numpy()[:-1] / spread[:, None], weights.detach().numpy()[-1]
    return np.r_[slopes, [bias - mean @ slopes]].tolist()
