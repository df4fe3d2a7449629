"""Detectron2 meta-architectures, backbones, heads and discriminators. Importing this registers them."""

import warnings

from uda.modeling import encoders, mit, necks, pdam, roi_heads, rpn, segmenter, semantic_heads  # noqa: F401
from uda.modeling.discriminators import DISCRIMINATOR_REGISTRY, Discriminator, Features

# Detectron2's anchor generator still calls torch the old way; users can do nothing about it.
warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")

__all__ = ["DISCRIMINATOR_REGISTRY", "Discriminator", "Features"]
