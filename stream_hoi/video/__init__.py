"""Sources, decoding and drawing."""
