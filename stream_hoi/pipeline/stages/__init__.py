"""The steps of a frame's analysis. `pipeline.analysis` has their order."""
