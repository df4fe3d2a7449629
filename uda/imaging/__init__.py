"""From a file to pixels that a model can see: a `Source`, and its `Calibration`, which is found once."""
