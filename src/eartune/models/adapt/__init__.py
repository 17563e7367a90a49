"""Changing a model's weights: what trains, and how the result is merged and undone."""
