"""Training the action head (Kalogeiton et al. 2017)."""
