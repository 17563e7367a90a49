"""One function for each verb of `eartune data`. Each returns what its `--json` prints."""
