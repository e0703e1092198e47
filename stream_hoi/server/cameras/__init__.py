"""The cameras that a server pulls."""
