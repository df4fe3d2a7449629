"""CycleGAN (Zhu et al., ICCV 2017)."""

from itertools import pairwise

import torch
from skimage.color import hed_from_rgb
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

HAEMATOXYLIN = hed_from_rgb[:, 0].tolist()
AGREEMENT_WANTED = 0.72


class InstanceNorm(nn.Module):
    """Batch norm of one image at a time, which keeps channels last and is several times faster on a CPU."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([F.batch_norm(image, None, None, training=True) for image in features.split(1)])


def _block(conv: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(conv, InstanceNorm(), nn.ReLU(inplace=True))


class _Residual(nn.Sequential):
    def __init__(self, width: int, padding_mode: str) -> None:
        first, second = (nn.Conv2d(width, width, 3, padding=1, padding_mode=padding_mode, bias=False) for _ in range(2))  # type: ignore[arg-type]
        super().__init__(_block(first), second, InstanceNorm())

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class Generator(nn.Sequential):
    """(B, 3, H, W) from −1 to 1 → the same."""

    def __init__(self, width: int, blocks: int, outer_kernel: int, padding_mode: str) -> None:
        outer: dict = {"kernel_size": outer_kernel, "padding": outer_kernel // 2, "padding_mode": padding_mode}
        super().__init__(
            _block(nn.Conv2d(3, width, bias=False, **outer)),
            *(_block(nn.Conv2d(width * k, width * 2 * k, 3, 2, 1, bias=False)) for k in (1, 2)),
            *(_Residual(4 * width, padding_mode) for _ in range(blocks)),
            *(_block(nn.ConvTranspose2d(width * 2 * k, width * k, 4, 2, 1, bias=False)) for k in (2, 1)),
            nn.Conv2d(width, 3, **outer),
            nn.Tanh(),
        )


class PatchCritic(nn.Sequential):
    """With three halvings, each output judges a 70 px window."""

    def __init__(self, width: int, halvings: int) -> None:
        widths = [width * 2**level for level in range(halvings + 1)]
        layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2)]
        for a, b in pairwise(widths):
            stride = 1 if b == widths[-1] else 2
            layers += [nn.Conv2d(a, b, 4, stride, 1, bias=False), InstanceNorm(), nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Conv2d(widths[-1], 1, 4, 1, 1))


class HistoryPool(nn.Module):
    """Shows a critic earlier fakes half of the time. Its images are buffers, so checkpoints hold them."""

    images: Tensor
    seen: Tensor

    def __init__(self, capacity: int, size: int) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(capacity, 3, size, size))
        self.register_buffer("seen", torch.zeros(1, dtype=torch.long))

    def forward(self, fakes: Tensor) -> Tensor:
        shown = []
        for fake in fakes.detach().float().split(1):
            full = self.seen >= len(self.images)
            slot = torch.where(full, torch.randint_like(self.seen, len(self.images)), self.seen)
            swap = torch.rand(1, device=fake.device) < 0.5
            earlier = self.images[slot]
            shown.append(torch.where(full & swap, earlier, fake))
            self.images.index_copy_(0, slot, torch.where(full & ~swap, earlier, fake))
            self.seen += 1
        return torch.cat(shown)


def stain_agreement(nuclei: Tensor, stained: Tensor) -> Tensor:
    """The correlation of masks, (B, H, W), with the haematoxylin of their images."""
    density = -((stained.float() + 1.05) / 2.05).log()
    a = nuclei.flatten(1)
    b = sum(weight * density[:, channel] for channel, weight in enumerate(HAEMATOXYLIN)).flatten(1)  # type: ignore[union-attr]
    return F.cosine_similarity(a - a.mean(1, keepdim=True), b - b.mean(1, keepdim=True))


class CycleGAN(nn.Module):
    def __init__(
        self,
        *,
        width: int,
        blocks: int,
        outer_kernel: int,
        padding_mode: str,
        critic_halvings: int,
        size: int,
        cycle_weight: float,
        identity_weight: float,
        polarity_weight: float,
        pool: int = 50,
    ) -> None:
        super().__init__()
        self.cycle_weight, self.identity_weight, self.polarity_weight = (cycle_weight, identity_weight, polarity_weight)
        self.to_target, self.to_source = (Generator(width, blocks, outer_kernel, padding_mode) for _ in range(2))
        self.critics = nn.ModuleList(PatchCritic(width, critic_halvings) for _ in range(2))
        self.pools = nn.ModuleList(HistoryPool(pool, size) for _ in range(2))
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(module.weight, std=0.02)

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """One total for all four networks: each term is cut off from the networks that it must not train."""
        source, target = batch["source"], batch["target"]
        both = torch.cat([source, target]).contiguous(memory_format=torch.channels_last)
        fake_target, same_target = self.to_target(both).chunk(2)
        same_source, fake_source, cycled_source = self.to_source(torch.cat([both, fake_target])).chunk(3)
        cycled_target = self.to_target(fake_source)
        fooling, judging = [], []
        for critic, pool, real, fake in zip(
            self.critics, self.pools, (source, target), (fake_source, fake_target), strict=True
        ):
            frozen = {name: weight.detach() for name, weight in critic.named_parameters()}
            fooling.append((functional_call(critic, frozen, fake).float() - 1).square().mean())
            shown = torch.cat([real, pool(fake)]).contiguous(memory_format=torch.channels_last)
            on_real, on_fake = critic(shown).float().chunk(2)
            judging.append(((on_real - 1).square().mean() + on_fake.square().mean()) / 2)
        figures = {
            "loss_generator": fooling[0] + fooling[1],
            "loss_critic": judging[0] + judging[1],
            "loss_cycle": F.l1_loss(cycled_source, source) + F.l1_loss(cycled_target, target),
            "loss_identity": F.l1_loss(same_source, source) + F.l1_loss(same_target, target),
            # Zero while haematoxylin lies mostly on the source's nuclei. It stops the generator from swapping
            # them with the background, and from painting some as pink cytoplasm when the target has fewer.
            "loss_polarity": F.relu(AGREEMENT_WANTED - stain_agreement(batch["nuclei"], fake_target)).mean(),
        }
        weights = (1, 1, self.cycle_weight, self.identity_weight, self.polarity_weight)
        total = torch.stack([weight * loss for weight, loss in zip(weights, figures.values(), strict=True)]).sum()
        return figures | {"loss": total}
