"""Heads: the small trained networks that score interactions and actions from regions."""
