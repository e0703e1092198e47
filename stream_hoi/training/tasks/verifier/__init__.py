"""Fits the verifier: which evidence about a crop to believe, whatever the phrase."""
