"""Reads a user's phrase whole: `screening`, then `grammar`, and `captions` of what it found."""
