"""From objects and their calibrated image to numbers, a tile at a time. No network runs here."""
