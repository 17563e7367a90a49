"""Packing, the loop and its checkpoints."""
