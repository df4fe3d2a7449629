"""Nuclei as files: label images, outlines and measurements."""
