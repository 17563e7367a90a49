"""Normalizers, alignment and label matching."""
