"""Domain-adaptive segmentation of biomedical images."""

from uda.api import evaluate, export_model, load, measure_labels, predict, study, train
from uda.errors import UserError

__version__ = "0.4.0"
__all__ = ["UserError", "evaluate", "export_model", "load", "measure_labels", "predict", "study", "train"]
