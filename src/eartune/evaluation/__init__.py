"""Running a model on labelled rows: predictions, checks, prompt search, probes and ensembles."""
