"""Labelled source images made to look like the target."""
