"""The PyTorch definition of the model. Every engine is exported from it."""
