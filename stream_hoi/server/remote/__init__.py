"""A crew of workers on a Ray cluster: `host` runs on each of them, and the rest at the front."""
