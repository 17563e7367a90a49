"""Reading, checking and reshaping data sets."""
