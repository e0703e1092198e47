"""Workers on a Ray cluster. The only package that touches Ray, and it knows nothing of video."""
