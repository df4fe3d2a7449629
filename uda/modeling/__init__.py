"""Meta-architectures, and the discriminators that adapt them."""

from uda.modeling import dense  # noqa: F401  (registers the dense model)
from uda.modeling.adaptation import LOSS_REGISTRY
from uda.modeling.discriminators import DISCRIMINATOR_REGISTRY, Discriminator, Features
from uda.modeling.registry import META_ARCH_REGISTRY

__all__ = ["DISCRIMINATOR_REGISTRY", "LOSS_REGISTRY", "META_ARCH_REGISTRY", "Discriminator", "Features"]
