"""Plumbing for files: listing them, naming their faults, and writing them whole."""
