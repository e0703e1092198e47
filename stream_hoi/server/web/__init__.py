"""The page, its JSON calls, metrics and health checks."""
