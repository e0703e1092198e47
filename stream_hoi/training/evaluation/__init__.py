"""Measures a model against annotations. Nothing here imports torch."""
