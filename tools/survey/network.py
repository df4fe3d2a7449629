"""The survey network and its losses."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uda.imaging.survey import GROUND, KIND, SIZE
from uda.layers.unet import Merge, Residual, conv_block
from uda.modeling.dense import normalize


class SurveyNetwork(nn.Module):
    """(B, 4, H, W) → the logits of every judgement, (B, maps, H / 8, W / 8)."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            conv_block(4, 16, 4, 2), conv_block(16, 32, 3, 2), conv_block(32, 40, 3, 2), Residual(40)
        )
        self.middle = nn.Sequential(conv_block(40, 64, 3, 2), Residual(64))
        self.coarse = nn.Sequential(conv_block(64, 96, 3, 2), Residual(96))
        self.up_to_middle, self.up_to_fine = Merge(96, 64), Merge(64, 40)
        self.head = nn.Conv2d(40, SIZE.stop, 1)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        middle = self.middle(fine)
        return self.head(self.up_to_fine(self.up_to_middle(self.coarse(middle), middle), fine))


class Surveyor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = SurveyNetwork()

    def forward(self, batch: Any) -> Any:
        """In training, a batch of views → the losses. Otherwise their pixels → the maps."""
        maps = self.network(normalize((batch["pixels"] if self.training else batch).permute(0, 3, 1, 2))).float()
        if not self.training:
            return maps
        whole, has_nuclei = maps.mean((2, 3)), 1 - batch["size"][:, -1]
        right_kinds = F.log_softmax(whole[:, KIND], 1).masked_fill(~batch["kinds"], -torch.inf).logsumexp(1)
        losses = {
            "loss_ground": 3 * F.cross_entropy(maps[:, GROUND], batch["ground"]),
            "loss_kind": -(right_kinds * (0.2 + 0.8 * has_nuclei)).mean(),
            "loss_size": F.cross_entropy(whole[:, SIZE], batch["size"]),
        }
        return losses | {"loss": torch.stack(list(losses.values())).sum()}
