"""Configs: reading them, and which of their settings have an effect."""
