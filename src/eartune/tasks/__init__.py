"""What each task asks of a model and how its answers are scored."""
