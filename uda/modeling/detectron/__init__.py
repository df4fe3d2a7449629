"""The models that are built on Detectron2. Importing this puts their parts in its registries."""

import warnings

from uda.modeling.detectron import encoders, mit, necks, pdam, roi_heads, rpn, segmenter, semantic_heads  # noqa: F401

# Detectron2's anchor generator still calls torch the old way; users can do nothing about it.
warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")
