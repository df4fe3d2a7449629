"""Bytes to arrays and back: images, slides, labels, polygons and tables."""
