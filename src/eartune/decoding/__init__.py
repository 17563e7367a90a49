"""From requests to predictions."""
