"""Layers and attention layouts that the families share."""
