"""Where a server analyses its video: in its own process, or on a Ray cluster."""
