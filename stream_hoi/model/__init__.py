"""The model: its configuration, and the PyTorch modules that every engine is exported from."""
