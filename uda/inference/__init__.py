"""The model file, tiled prediction and export."""
