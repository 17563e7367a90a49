"""Prediction files, comparisons and reports."""
