"""Measured nuclei as files: label images, outlines, tables and pictures."""
