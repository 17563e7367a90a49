"""A run's folder, data, selection and report. Needs no torch."""
