"""The frozen half's outputs for each clip: computed once, cached on disk and batched."""
