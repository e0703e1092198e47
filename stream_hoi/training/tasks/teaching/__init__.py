"""Teaches phrases from labelled clips: weights for the window of each track, and nothing else."""
