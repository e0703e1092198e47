"""Backbones: pretrained towers that give each patch a box and a text-aligned embedding."""
