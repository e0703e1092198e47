"""The libraries that run a graph, each behind `base.Runtime`."""
