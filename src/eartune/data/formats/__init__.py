"""One file for each way that data sets are stored. Each yields rows, and an error in place of a bad one."""
