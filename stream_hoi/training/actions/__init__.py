"""Training and measuring action heads, on the same loop and feature cache as the rest."""
