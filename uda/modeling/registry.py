"""Meta-architectures by name. Those that need Detectron2 are in its own registry."""

from collections.abc import Callable

from fvcore.common.config import CfgNode
from fvcore.common.registry import Registry
from torch import nn

from uda.errors import require_detectron2, unknown_name

META_ARCH_REGISTRY = Registry("META_ARCH")


def find_architecture(name: str) -> Callable[[CfgNode], nn.Module]:
    if name in META_ARCH_REGISTRY:
        return META_ARCH_REGISTRY.get(name).from_config
    require_detectron2(f"MODEL.META_ARCHITECTURE {name}")
    from detectron2.modeling import META_ARCH_REGISTRY as detectron2_registry

    import uda.modeling.detectron  # noqa: F401

    if name not in detectron2_registry:
        raise unknown_name("MODEL.META_ARCHITECTURE", name, dict(META_ARCH_REGISTRY) | dict(detectron2_registry))
    return detectron2_registry.get(name)
