"""One file for each format of `eartune export`."""
