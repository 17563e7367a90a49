"""Decoding, slicing and perturbing recordings."""
