"""One function for each verb: the Python API."""
