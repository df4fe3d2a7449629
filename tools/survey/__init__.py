"""Rebuilds the survey network, `uda/shipped/survey.onnx`, from openly licensed images."""
