"""Training the interaction head (Li et al. 2021)."""
