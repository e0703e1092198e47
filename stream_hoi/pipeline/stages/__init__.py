"""The steps of a frame's analysis that run a graph. `pipeline.analysis` has their order."""
