"""Configs, the staged pipeline and studies."""
